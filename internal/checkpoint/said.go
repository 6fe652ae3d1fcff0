package checkpoint

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/compactx/compactx/history"
	"github.com/compactx/compactx/internal/jsontree"
	"github.com/compactx/compactx/internal/toolcall"
)

// Said returns the words in a part of m, if the user typed them or another agent
// gave them as a task. Otherwise they have no Text.
func Said(m history.Message, part history.Part) Words {
	switch {
	case strings.TrimSpace(part.Text) == "":
	case part.Kind == history.Delegated:
		return Words{Number: m.Number, Occasion: Delegated, Text: part.Text}
	case part.Kind == history.Text && m.Role == history.User && part.Doubtful:
		return Words{Number: m.Number, Occasion: Doubtful, Text: part.Text}
	case part.Kind == history.Text && m.Role == history.User:
		return Words{Number: m.Number, Occasion: Typed, Text: asTyped(part.Text)}
	}
	return Words{}
}

// housekeeping are the slash commands that work the program, and say nothing to the agent.
var housekeeping = strings.Fields("/exit /quit /clear /compact /copy /cost /context /status /usage /resume /login /logout /help /config")

// asTyped turns Claude Code's markup for a slash command back into the line that
// the person typed.
func asTyped(text string) string {
	if !strings.HasPrefix(strings.TrimSpace(text), "<command-") {
		return text
	}
	name, named := toolcall.Element(text, "command-name")
	_, arguments, given := strings.Cut(text, "<command-args>")
	if end := strings.LastIndex(arguments, "</command-args>"); end >= 0 {
		arguments = arguments[:end] + arguments[end+len("</command-args>"):]
	}
	if named {
		name = "/" + strings.TrimPrefix(name, "/")
	}
	arguments = strings.TrimSpace(arguments)
	switch {
	case !named && !given:
		return text
	case arguments == "" && slices.Contains(housekeeping, name):
		return ""
	}
	return strings.TrimSpace(name + " " + arguments)
}

// commandIn returns the name of the slash command that words start with, or "".
func commandIn(words string) string {
	name, _, _ := strings.Cut(words[:min(len(words), maxPathBytes)], " ")
	if name, slashed := strings.CutPrefix(name, "/"); slashed && !strings.ContainsAny(name, "/\n") {
		return name
	}
	return ""
}

const (
	claudeRefusal = "The user doesn't want to proceed with this tool use."
	claudeReason  = "the user said:"
	dshFeedback   = "The user chose to keep planning; their feedback:"
)

// Refused reports whether the user would not let a call run.
func Refused(e toolcall.Exchange) bool {
	return e.Result.Failed && strings.HasPrefix(e.Result.Text, claudeRefusal)
}

// questionTools put a question to the user, and return the answer.
var questionTools = []string{"askuserquestion", "requestuserinput", "askuser", "askfollowupquestion", "question"}

// Asks reports whether a call puts a question to the user.
func Asks(call history.Part) bool { return slices.Contains(questionTools, toolcall.Fold(call.Name)) }

// Replied returns what the user said in a call's result: the answer to a question,
// or the reason for refusing the call. Otherwise the words have no Text.
//
// A result is not the user's merely because it says so, or any web page could lay
// down a rule. So a refusal counts only from one of Claude Code's own tools, whose
// names are capitalised and whose failures never open with text from outside.
func Replied(e toolcall.Exchange) Words {
	words, text := Words{Number: e.ResultNumber, Occasion: Rejection}, e.Result.Text
	switch {
	case Refused(e) && strings.IndexFunc(e.Call.Name, unicode.IsUpper) == 0:
		_, words.Text, _ = strings.Cut(toolcall.Plain(text), claudeReason)
	case e.Result.Failed && toolcall.Fold(e.Call.Name) == "exitplanmode":
		_, words.Text, _ = strings.Cut(text, dshFeedback)
	case Asks(e.Call) && !e.Result.Failed:
		words.Occasion, words.Text = Answer, answers(toolcall.ArgumentsOf(e.Call), toolcall.Plain(text))
	}
	words.Text = strings.TrimSpace(words.Text)
	return words
}

// answers returns the answers in a result, as "question"="answer".
func answers(asked toolcall.Arguments, result string) string {
	v, _ := jsontree.Parse([]byte(result))
	if !v.Get("answers").Exists() { // Claude Code writes them in that form, between two sentences
		if opening, rest, found := strings.Cut(result, `: "`); found && strings.Contains(opening, "answered") {
			result, _, _ = strings.Cut(`"`+rest, " You can now continue with ")
			return strings.TrimSuffix(result, ".")
		}
		return result
	}
	questions := map[string]string{}
	for q := range asked.Any("questions").Items() {
		questions[q.Get("id").Text()] = q.Get("question").Text()
	}
	var lines []string
	add := func(id string, chosen, custom jsontree.Value) {
		var texts []string
		for _, answer := range append(slices.Collect(chosen.Items()), chosen, custom) {
			if answer.Text() != "" {
				texts = append(texts, answer.Text())
			}
		}
		if texts != nil {
			lines = append(lines, `"`+cmp.Or(questions[id], id)+`"="`+strings.Join(texts, "; ")+`"`)
		}
	}
	for id, answer := range v.Get("answers").Members() { // Codex
		add(id.Text(), answer.Get("answers").Or(answer), jsontree.Value{})
	}
	for answer := range v.Get("answers").Items() { // DSH
		add(answer.Get("id").Text(), answer.Get("selected"), answer.Get("custom"))
	}
	return strings.Join(lines, "\n")
}
