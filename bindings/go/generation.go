package metalloid

import (
	"context"
	"fmt"
	"io"
	"iter"
	"runtime"
	"sync"
	"time"

	"metalloid/internal/native"
)

// A Request is one sequence to continue. A field that is left out has its default.
type Request struct {
	Prompt []int32
	// MaxTokens is 256 by default. Fewer come if a stop token does, or the context ends.
	MaxTokens int
	// Temperature divides the logits, and then TopK and TopP apply in turn. By default the likeliest token is taken.
	Temperature float32
	// TopK draws from this many of the likeliest tokens. By default there is no limit.
	TopK int
	// TopP draws from the fewest likeliest tokens that have this much of the probability. It is 1 by default.
	TopP float32
	Seed uint64
	// StopTokens end the answer, and are its last token. Nil means the model's, and an empty slice none.
	StopTokens []int32
}

// An Output is one generated token.
type Output struct {
	// Sequence is the index of its request.
	Sequence int
	Token    int32
}

// A Finish says why a sequence has ended.
type Finish uint8

// The reasons, in the order of the C API's.
const (
	NotFinished Finish = iota
	FinishStopToken
	FinishMaxTokens
	// FinishContext means that the model's context is full.
	FinishContext
	FinishCancelled
)

func (f Finish) String() string {
	if names := []string{"not finished", "stop_token", "max_tokens", "context", "cancelled"}; int(f) < len(names) {
		return names[f]
	}
	return fmt.Sprintf("Finish(%d)", uint8(f))
}

// Statistics are those of all the sequences of a generation together.
type Statistics struct {
	PromptTokens int
	// ReusedTokens is the part of PromptTokens that the cache had already.
	ReusedTokens    int
	GeneratedTokens int
	// PromptTime runs up to each sequence's first token, and DecodeTime from there, on the device's clock.
	PromptTime, DecodeTime time.Duration
}

// Generate yields the tokens that continue a prompt, as they come. An error is the last thing that it yields. Leaving
// the loop or cancelling ctx stops the device, even while it reads the prompt. The cache may be nil.
func (m *Model) Generate(ctx context.Context, request Request, cache *Cache) iter.Seq2[int32, error] {
	return func(yield func(int32, error) bool) {
		generation, err := m.Start(ctx, []Request{request}, cache)
		if err != nil {
			yield(0, err)
			return
		}
		defer generation.Close()
		for output, err := range generation.All() {
			if !yield(output.Token, err) {
				return
			}
		}
	}
}

// A Generation is a batch of sequences in progress. The device runs a few tokens ahead of [Generation.Next].
type Generation struct {
	handle *handle[*generation]
}

type generation struct {
	native.Generation
	sequences int
	turns     chan struct{}
	ctx       context.Context
	unwatch   func() bool
	// Held during Next, and guards `end`: the error that every further Next returns.
	reading sync.Mutex
	end     error
}

func (g *generation) Release() {
	g.unwatch()
	g.Generation.Release()
}

// Start checks the requests, which then run as one batch until they end or ctx is cancelled. The cache may be nil.
func (m *Model) Start(ctx context.Context, requests []Request, cache *Cache) (*Generation, error) {
	model, err := orZero(m).handle.use("Model")
	if err != nil {
		return nil, err
	}
	defer model.done()
	if ctx == nil {
		return nil, newError(ErrArgument, "the Context is nil")
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	kept := &cacheState{}
	if cache != nil {
		r, err := cache.handle.use("Cache")
		if err != nil {
			return nil, err
		}
		defer r.done()
		kept = r.object
	}
	// The watcher of a Context runs in the background, and may not have freed the cache yet.
	if latest := kept.latest.Load(); latest != nil && latest.object.ctx.Err() != nil {
		cancelIfOpen(latest)
	}
	nativeRequests := make([]native.Request, len(requests))
	for i, request := range requests {
		nativeRequests[i] = native.Request(request)
	}
	started, err := model.object.Start(nativeRequests, kept.Cache)
	if err != nil {
		return nil, translate(err)
	}

	state := &generation{Generation: started, sequences: len(requests), turns: m.device.modelTurns, ctx: ctx}
	h := newHandle(state)
	// The watcher has only the resource, so that a dropped Generation is collected while ctx lives on.
	r := h.resource
	state.unwatch = context.AfterFunc(ctx, func() { cancelIfOpen(r) })
	kept.latest.Store(r)
	return &Generation{h}, nil
}

func cancelIfOpen(r *resource[*generation]) {
	if r.acquire() {
		defer r.done()
		r.object.CancelAll()
	}
}

// Next waits for a token. It returns [io.EOF] once every sequence has ended, or else the Context's error
// if that ended them.
func (g *Generation) Next() (Output, error) {
	r, err := orZero(g).handle.use("Generation")
	if err != nil {
		return Output{}, err
	}
	defer r.done()
	// Otherwise the collector could close it during its caller's last Next.
	defer runtime.KeepAlive(g)
	state := r.object
	state.reading.Lock()
	defer state.reading.Unlock()
	if state.end != nil {
		return Output{}, state.end
	}
	output, ok, err := state.nextInTurn()
	if ok {
		return Output(output), nil
	}
	state.CancelAll()
	switch {
	case err != nil:
		state.end = translate(err)
	case r.closed.Load():
		state.end = newError(ErrClosed, "the Generation is closed")
	case state.ctx.Err() != nil && state.wasCutShort():
		state.end = state.ctx.Err()
	default:
		state.end = io.EOF
	}
	return Output{}, state.end
}

// nextInTurn gives no token once ctx is done.
func (g *generation) nextInTurn() (native.Output, bool, error) {
	if g.ctx.Err() == nil {
		select {
		case g.turns <- struct{}{}:
			defer func() { <-g.turns }()
			return g.Next()
		case <-g.ctx.Done():
		}
	}
	return native.Output{}, false, nil
}

func (g *generation) wasCutShort() bool {
	for sequence := range g.sequences {
		if finish, err := g.Finish(sequence); err != nil || Finish(finish) == FinishCancelled {
			return true
		}
	}
	return false
}

// All yields what [Generation.Next] returns, up to the end. An error is the last thing that it yields.
func (g *Generation) All() iter.Seq2[Output, error] {
	return func(yield func(Output, error) bool) {
		for {
			output, err := g.Next()
			if err == io.EOF || !yield(output, err) || err != nil {
				return
			}
		}
	}
}

// Cancel ends one sequence, and lets the others go on.
func (g *Generation) Cancel(sequence int) error {
	r, err := orZero(g).handle.use("Generation")
	if err != nil {
		return err
	}
	defer r.done()
	return translate(r.object.Cancel(sequence))
}

// Finish says why a sequence has ended. It is [NotFinished] until Next has given its last token, or it is cancelled.
func (g *Generation) Finish(sequence int) (Finish, error) {
	r, err := orZero(g).handle.use("Generation")
	if err != nil {
		return NotFinished, err
	}
	defer r.done()
	finish, err := r.object.Finish(sequence)
	return Finish(finish), translate(err)
}

// Statistics returns the counts and times so far.
func (g *Generation) Statistics() (Statistics, error) {
	r, err := orZero(g).handle.use("Generation")
	if err != nil {
		return Statistics{}, err
	}
	defer r.done()
	statistics, err := r.object.Statistics()
	return Statistics(statistics), translate(err)
}

// Close stops the device, ends a Next that is waiting, and frees the cache for another generation. A second Close does
// nothing.
func (g *Generation) Close() error {
	h := orZero(g).handle
	if r, err := h.use("Generation"); err == nil {
		defer r.done()
		// This follows the closing, which is how a Next that it interrupts knows the reason.
		defer r.object.CancelAll()
	}
	return h.close("Generation")
}
