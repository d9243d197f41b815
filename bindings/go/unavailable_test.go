//go:build !cgo

package metalloid_test

import (
	"errors"
	"strings"
	"testing"

	"metalloid"
)

func TestWithoutCgo(t *testing.T) {
	for i, err := range []error{
		errorOf(metalloid.Devices()),
		errorOf(metalloid.Best()),
		errorOf(metalloid.Open("cpu")),
		errorOf(metalloid.OpNames()),
		errorOf(metalloid.NewCache()),
	} {
		if !errors.Is(err, metalloid.ErrUnavailable) || !strings.Contains(err.Error(), "CGO_ENABLED=1") {
			t.Errorf("call %d gave %v", i, err)
		}
	}
}
