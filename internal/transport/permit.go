package transport

import "context"

type permitKey struct{}

// WithPermit returns a context under which a request leaves only if permit, asked after every
// wait, still says yes. A deadline cannot do that: a process that resumes from a freeze may run
// on before its timers fire.
func WithPermit(ctx context.Context, permit func() bool) context.Context {
	return context.WithValue(ctx, permitKey{}, permit)
}

func permitted(ctx context.Context) bool {
	permit, ok := ctx.Value(permitKey{}).(func() bool)
	return !ok || permit()
}
