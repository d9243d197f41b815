package metalloid

import (
	"math"

	"metalloid/internal/native"
)

// A Grid says which threads run a kernel. [Threads] and [Threadgroups] make one.
type Grid struct {
	extents, threadgroup size3
	countsGroups         bool
}

// size3 keeps the extents as they were given, so that Run can report a mistake.
type size3 struct {
	values [3]int
	axes   int
}

// Threads returns a grid of exactly x, x by y, or x by y by z threads. Threadgroups at its edge are smaller. Their size
// is picked for the device, unless [Grid.WithThreadgroup] gives one. An extent of 0 runs nothing.
func Threads(extents ...int) Grid { return Grid{extents: newSize3(extents)} }

// Threadgroups returns a grid of so many whole threadgroups. It needs [Grid.WithThreadgroup].
func Threadgroups(extents ...int) Grid { return Grid{extents: newSize3(extents), countsGroups: true} }

// WithThreadgroup returns the grid with threadgroups of so many threads.
func (g Grid) WithThreadgroup(extents ...int) Grid {
	g.threadgroup = newSize3(extents)
	return g
}

func newSize3(extents []int) size3 {
	size := size3{[3]int{1, 1, 1}, len(extents)}
	copy(size.values[:], extents)
	return size
}

func (s size3) resolve(what string, least int) (result [3]uint32, err error) {
	if s.axes < 1 || s.axes > 3 {
		return result, newError(ErrArgument, "the %s has %d extents, but needs 1 to 3", what, s.axes)
	}
	for axis, extent := range s.values {
		if extent < least || int64(extent) > math.MaxUint32 {
			return result, newError(ErrArgument, "the %s has an extent of %d, outside %d to 2^32 - 1", what, extent, least)
		}
		result[axis] = uint32(extent)
	}
	return result, nil
}

func (g Grid) resolve() (grid native.Grid, err error) {
	grid.CountsGroups = g.countsGroups
	if grid.Extents, err = g.extents.resolve("grid", 0); err != nil {
		return grid, err
	}
	if g.threadgroup != (size3{}) {
		grid.Threadgroup, err = g.threadgroup.resolve("threadgroup", 1)
	} else if g.countsGroups {
		err = newError(ErrArgument, "a grid of Threadgroups needs their size: call WithThreadgroup")
	}
	return grid, err
}
