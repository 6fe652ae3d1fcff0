package host

import "context"

// A Fill says how much of its model's window a history takes. It holds nothing
// of the history's text.
type Fill struct {
	Source string `json:"source"`
	// Tokens is an estimate, and Window how many such tokens the model is
	// thought to take. Window and Ratio are 0 if the window is not known.
	Tokens int     `json:"tokens"`
	Window int     `json:"window"`
	Ratio  float64 `json:"ratio"`
	Bytes  int     `json:"bytes"`
	// Pressed means that it is above the policy's threshold, in tokens or in bytes.
	Pressed bool `json:"pressed"`
}

// Fill measures the history as it is now. It compacts nothing.
func (a Agent) Fill(ctx context.Context) (Fill, error) {
	ctx, t, err := a.host.tasks.Begin(ctx, a.source.ID())
	if err != nil {
		return Fill{}, err
	}
	defer t.End()
	o := a.operation()
	v, err := o.look(ctx)
	if err != nil {
		return Fill{}, err
	}
	return o.fill(v), nil
}

func (o *operation) fill(v view) Fill {
	f := Fill{Source: o.source.ID(), Tokens: v.size.Tokens, Bytes: v.size.Bytes, Pressed: v.pressed()}
	if v.windowKnown() {
		f.Window, f.Ratio = v.room.Tokens, float64(v.size.Tokens)/float64(max(1, v.room.Tokens))
	}
	return f
}

// notePressure tells the host once each time that the history passes the trigger.
func (o *operation) notePressure(ctx context.Context, v view) {
	o.mu.Lock()
	warned := o.warned
	o.warned, o.headReported = v.pressed(), o.headReported && v.pressed()
	o.mu.Unlock()
	if !v.pressed() || warned {
		return
	}
	f := o.fill(v)
	o.warn(ctx, "context under pressure", "tokens", f.Tokens, "window", f.Window, "ratio", f.Ratio, "bytes", f.Bytes)
	if tell := o.host.config.OnPressure; tell != nil {
		tell(ctx, f)
	}
}
