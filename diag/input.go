package diag

import "github.com/compactx/compactx/internal/term"

// Codes for a history that cannot be read.
const (
	InputEmpty     Code = "input-empty"
	InputBinary    Code = "input-binary"
	InputMalformed Code = "input-malformed"
	InputTooDeep   Code = "input-too-deep"
	InputOversize  Code = "input-oversize"
	FormatUnknown  Code = "format-unknown"

	MessageIncomplete Code = "message-incomplete"
)

// Codes for a file that cannot be written safely.
const (
	VersionUnsupported Code = "version-unsupported"
	SessionOpen        Code = "session-open"
	SessionSuperseded  Code = "session-superseded"
	SessionAmbiguous   Code = "session-ambiguous"
	OutputExists       Code = "output-exists"
)

var inputEntries = []Entry{
	{InputEmpty, ClassInput, "the input holds no history",
		"Pass a request body, an array of messages, JSON Lines, or an agent's session file."},
	{InputBinary, ClassInput, "the input is not text",
		"Pass a JSON or JSON Lines file; unpack it first if it is an archive."},
	{InputMalformed, ClassInput, "the input is not well formed",
		"Fix it at the place named, then run again."},
	{InputTooDeep, ClassInput, "the input is nested too deeply",
		"Flatten or remove the value at the place named."},
	{InputOversize, ClassInput, "the input is larger than compactx reads",
		"Split the history; docs/configuration.md lists the limits."},
	{FormatUnknown, ClassInput, "the input is JSON, but not a history in a known format",
		"Pass messages of OpenAI Chat, OpenAI Responses, Anthropic or the AI SDK, or a session of DSH, Claude Code, Codex or pi."},
	{MessageIncomplete, ClassInput, "a message of the host's cannot be read, or written back",
		"Make each message with its format's Decode, which fills in both Raw and Parts."},

	{VersionUnsupported, ClassInput, "the session is in a version of its format that compactx does not handle",
		"Use a later compactx; docs/sessions.md lists the versions."},
	{SessionOpen, ClassBusy, "another program has the session open",
		"Quit that program, then run again; or write a copy with " + term.Output + "."},
	{SessionSuperseded, ClassInput, "the agent has moved this session to another file",
		"Pass the file named, or the session's id."},
	{SessionAmbiguous, ClassUsage, "more than one session has that id",
		"Pass more of the id, or its path from " + term.Sessions + "."},
	{OutputExists, ClassUsage, "the output is a file that holds something else, which would be lost",
		"Write to another file, or replace this one with " + term.Overwrite + "."},
}
