//go:build cgo && (linux || darwin)

package native

// #include <metalloid.h>
import "C"

import (
	"fmt"
	"time"
)

type model struct {
	c    *C.metalloid_llm_model
	info *C.metalloid_llm_model_info
}

func (d device) LoadModel(folder string, dtype DType, bits, groupSize int) (Model, error) {
	var a arena
	defer a.free()
	path := a.text(folder)
	options := C.metalloid_llm_load_options{
		struct_size: C.sizeof_metalloid_llm_load_options,
		device:      d.c,
		dtype:       C.metalloid_dtype(dtype),
		bits:        a.int32("Bits", bits),
		group_size:  a.int32("GroupSize", groupSize),
	}
	var m model
	err := a.call(func() *C.metalloid_error { return C.metalloid_llm_model_load(path, &options, &m.c) })
	if err != nil {
		return nil, err
	}
	if err := check(C.metalloid_llm_model_get_info(m.c, &m.info)); err != nil {
		m.Release()
		return nil, err
	}
	return m, nil
}

func (m model) Release() { C.metalloid_llm_model_release(m.c) }

func (m model) Info() ModelInfo {
	stopTokens := collect(m.info.stop_tokens, m.info.stop_token_count, func(id C.int32_t) int32 { return int32(id) })
	return ModelInfo{C.GoString(m.info.architecture), DType(m.info.dtype), int(m.info.bits), int(m.info.vocabulary),
		int(m.info.context), stopTokens, int64(m.info.weight_bytes)}
}

func (a *arena) tokens(tokens []int32) (*C.int32_t, C.size_t) {
	return (*C.int32_t)(store(a, tokens...)), C.size_t(len(tokens))
}

func (m model) Logits(tokens []int32) (Array, error) {
	var a arena
	defer a.free()
	first, count := a.tokens(tokens)
	var logits *C.metalloid_tensor
	err := a.call(func() *C.metalloid_error { return C.metalloid_llm_model_logits(m.c, first, count, &logits) })
	if err != nil {
		return Array{}, err
	}
	defer C.metalloid_tensor_release(logits)
	array, err := toArray(logits)
	if err != nil {
		return Array{}, err
	}
	if err := check(C.metalloid_tensor_synchronize(logits)); err != nil {
		array.Buffer.Release()
		return Array{}, err
	}
	return array, nil
}

type cache struct{ c *C.metalloid_llm_cache }

func NewCache() (Cache, error) {
	var result cache
	err := check(C.metalloid_llm_cache_create(&result.c))
	return result, err
}

func (c cache) Release() { C.metalloid_llm_cache_release(c.c) }

type generation struct{ c *C.metalloid_llm_generation }

func (m model) Start(requests []Request, optional Cache) (Generation, error) {
	var a arena
	defer a.free()
	converted := make([]C.metalloid_llm_request, len(requests))
	for i, from := range requests {
		to := &converted[i]
		*to = C.metalloid_llm_request{
			struct_size: C.sizeof_metalloid_llm_request,
			max_tokens:  C.int64_t(from.MaxTokens),
			temperature: C.float(from.Temperature),
			top_k:       a.int32("TopK", from.TopK),
			top_p:       C.float(from.TopP),
			seed:        C.uint64_t(from.Seed),
		}
		to.prompt, to.prompt_count = a.tokens(from.Prompt)
		if from.StopTokens != nil {
			to.stop_tokens, to.stop_token_count = a.tokens(from.StopTokens)
		}
	}
	first, count := store(&a, converted...), C.size_t(len(converted))
	kept, _ := optional.(cache)
	var g generation
	err := a.call(func() *C.metalloid_error { return C.metalloid_llm_model_start(m.c, first, count, kept.c, &g.c) })
	return g, err
}

func (g generation) Release() { C.metalloid_llm_generation_release(g.c) }

func (g generation) Next() (Output, bool, error) {
	var sequence C.size_t
	var token C.int32_t
	var done C.bool
	err := check(C.metalloid_llm_generation_next(g.c, &sequence, &token, &done))
	return Output{int(sequence), int32(token)}, err == nil && !bool(done), err
}

// CancelAll can fail only for a null handle.
func (g generation) CancelAll() { C.metalloid_error_release(C.metalloid_llm_generation_cancel(g.c)) }

func (g generation) Cancel(sequence int) error {
	if err := checkSequence(sequence); err != nil {
		return err
	}
	return check(C.metalloid_llm_generation_cancel_sequence(g.c, C.size_t(sequence)))
}

func (g generation) Finish(sequence int) (int, error) {
	if err := checkSequence(sequence); err != nil {
		return 0, err
	}
	var finish C.metalloid_llm_finish
	err := check(C.metalloid_llm_generation_get_finish(g.c, C.size_t(sequence), &finish))
	return int(finish), err
}

func checkSequence(sequence int) error {
	if sequence < 0 {
		return &Error{Status: IndexError, Message: fmt.Sprintf("there is no sequence %d", sequence)}
	}
	return nil
}

func (g generation) Statistics() (Statistics, error) {
	s := C.metalloid_llm_statistics{struct_size: C.sizeof_metalloid_llm_statistics}
	err := check(C.metalloid_llm_generation_get_statistics(g.c, &s))
	duration := func(seconds C.double) time.Duration { return time.Duration(float64(seconds) * float64(time.Second)) }
	return Statistics{int(s.prompt_tokens), int(s.reused_tokens), int(s.generated_tokens),
		duration(s.prompt_seconds), duration(s.decode_seconds)}, err
}
