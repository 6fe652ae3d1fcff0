package tools

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/compactx/compactx/diag"
)

// maxArgumentBytes bounds the arguments of a call, which a refusal may repeat.
const maxArgumentBytes = 8 << 10

// A Tool is one function that a model can call.
type Tool struct {
	Name, Description string
	// InputSchema and OutputSchema are JSON Schemas of the arguments, and of [Result.Data].
	InputSchema, OutputSchema jsontext.Value
	// ReadOnly means that a call changes nothing and spends nothing.
	ReadOnly bool
	// Call runs the tool on a model's arguments, as JSON. It is safe for concurrent use.
	Call func(ctx context.Context, arguments []byte) Result
}

// A Result is the answer to a call, however it went.
type Result struct {
	Text string         // for the model
	Data jsontext.Value // for a program; nil if Text has only a failure to tell
	Err  *diag.Error    // nil unless the call failed
}

// define makes a tool of a function. Its schemas come from the function's types.
func define[In, Out any](name string, readOnly bool, run func(context.Context, In) (*Out, error), description string) Tool {
	return Tool{
		Name: name, Description: description, InputSchema: schema[In](), OutputSchema: schema[Out](), ReadOnly: readOnly,
		Call: func(ctx context.Context, arguments []byte) Result {
			var in In
			if err := decode(arguments, &in); err != nil {
				return failed(err)
			}
			out, err := run(ctx, in)
			if out == nil {
				return failed(diag.Of(err))
			}
			return answer(out, diag.Of(err))
		},
	}
}

// decode refuses a member that it does not know, so that a model which names
// another caller, or a path, is not left to think that it was obeyed.
func decode[In any](arguments []byte, in *In) *diag.Error {
	const hint = "Call the tool again with only the arguments that its schema has."
	switch {
	case len(arguments) > maxArgumentBytes:
		return diag.New(diag.InvalidOption, "the arguments are over %d bytes", maxArgumentBytes).WithHint(hint)
	case len(arguments) > 0 && json.Unmarshal(arguments, in, json.RejectUnknownMembers(true)) != nil:
		return diag.New(diag.InvalidOption, "the arguments do not fit the tool's schema").WithHint(hint)
	}
	return nil
}

// answer gives a model the JSON, unless the output can describe itself. In a
// JSON string, a history's text cannot pass for anything around it.
func answer[Out any](out *Out, failure *diag.Error) Result {
	data, err := json.Marshal(out, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return failed(diag.Of(err))
	}
	if prose, ok := any(out).(fmt.Stringer); ok {
		return Result{prose.String(), data, failure}
	}
	return Result{string(data), data, failure}
}

func failed(err *diag.Error) Result {
	return Result{Text: fmt.Sprintf("%v. %s", err, err.Hint), Err: err}
}

// schema panics only for a type of this package that JSON cannot hold.
func schema[T any]() jsontext.Value {
	s, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err)
	}
	if s.Properties == nil { // which some providers demand
		s.Properties = map[string]*jsonschema.Schema{}
	}
	data, err := s.MarshalJSON()
	if err != nil {
		panic(err)
	}
	return data
}
