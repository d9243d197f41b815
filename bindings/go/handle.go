package metalloid

import (
	"runtime"
	"sync/atomic"

	"metalloid/internal/native"
)

// A resource counts the users of one of the library's objects: its owner, and each call in progress. The last one
// releases it, so that Close neither waits for a call nor frees what one is using.
type resource[T native.Object] struct {
	object T
	users  atomic.Int64
	closed atomic.Bool
}

// acquire reports whether the object is open. If so, the caller may use it until done.
func (r *resource[T]) acquire() bool {
	for {
		users := r.users.Load()
		if users == 0 || r.closed.Load() {
			return false
		}
		if r.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
}

func (r *resource[T]) done() {
	if r.users.Add(-1) == 0 {
		r.object.Release()
	}
}

func (r *resource[T]) close() {
	if !r.closed.Swap(true) {
		r.done()
	}
}

// A handle owns a resource, and closes it when the handle is collected. Public types hold a pointer to one, so their
// copies share it, and their zero values have none.
type handle[T native.Object] struct {
	resource *resource[T]
	cleanup  runtime.Cleanup
}

func newHandle[T native.Object](object T) *handle[T] {
	h := &handle[T]{resource: &resource[T]{object: object}}
	h.resource.users.Store(1)
	h.cleanup = runtime.AddCleanup(h, (*resource[T]).close, h.resource)
	return h
}

// use returns the resource, on which the caller must call done. An error calls the handle a `what`.
func (h *handle[T]) use(what string) (*resource[T], error) {
	if h == nil {
		return nil, notOpen(what)
	}
	defer runtime.KeepAlive(h)
	if !h.resource.acquire() {
		return nil, newError(ErrClosed, "the %s is closed", what)
	}
	return h.resource, nil
}

func (h *handle[T]) close(what string) error {
	if h == nil {
		return notOpen(what)
	}
	h.cleanup.Stop()
	h.resource.close()
	return nil
}

// orZero lets a nil pointer act as a zero value.
func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

// loans are the buffers that one call uses.
type loans []*resource[native.Buffer]

func (l *loans) borrow(c contents) (native.Buffer, error) {
	r, err := c.use()
	if err != nil {
		return nil, err
	}
	*l = append(*l, r)
	return r.object, nil
}

func (l *loans) giveBack() {
	for _, r := range *l {
		r.done()
	}
}
