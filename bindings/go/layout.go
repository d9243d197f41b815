package metalloid

// Go values reach a kernel as the bytes that they are, so their types are compared with the kernel's first.

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"metalloid/internal/native"
)

// A mismatch is the first difference that was found. Its problem is a whole sentence.
type mismatch struct{ field, problem string }

func differs(path, format string, args ...any) *mismatch {
	subject := "the value"
	if path != "" {
		subject = "field " + path
	}
	return &mismatch{path, subject + " " + fmt.Sprintf(format, args...)}
}

func join(path, name string) string { return strings.TrimPrefix(path+"."+name, ".") }

// checkPlain accepts the types that mean the same on a device: numbers of a fixed size, and arrays and structs of them.
func checkPlain(t reflect.Type, path string) *mismatch {
	switch {
	case dtypeOf(t) != 0:
		return nil
	case t.Kind() == reflect.Array:
		return checkPlain(t.Elem(), path)
	case t.Kind() == reflect.Struct:
		for i := range t.NumField() {
			if fault := checkPlain(t.Field(i).Type, join(path, t.Field(i).Name)); fault != nil {
				return fault
			}
		}
		return nil
	case t.Kind() == reflect.Int || t.Kind() == reflect.Uint:
		return differs(path, "has type %v, whose size depends on the machine: use %v32 or %[2]v64", t, t.Kind())
	}
	return differs(path, "has type %v, but a device can read only numbers, and arrays and structs of them", t)
}

// checkValue compares the type of one value with the kernel's.
func checkValue(t reflect.Type, want *native.Type) *mismatch {
	if want.Kind == native.Opaque && want.Size == 0 { // void
		return checkPlain(t, "")
	}
	return cmp.Or(compare(t, want, ""), checkPlain(t, ""))
}

// checkElements compares the elements of a buffer or a slice with what the kernel's pointer points to.
func checkElements(t reflect.Type, want *native.Type, in form) *mismatch {
	leaf := want.Leaf()
	wanted, have := DType(leaf.DType), dtypeOf(t)
	switch {
	// Either side may see memory as bytes.
	case have == DTypeUint8, want.Kind == native.Opaque,
		want.Kind == native.Scalar && (wanted == DTypeInt8 || wanted == DTypeUint8):
		return checkPlain(t, "")
	// Numbers may be the components of vectors, and in a buffer the raw contents of structs.
	case have != 0 && (have == wanted || (leaf.Kind == native.Struct && in == bufferElements)),
		have == DTypeComplex64 && wanted == DTypeFloat32:
		return nil
	case t.Kind() == reflect.Array && depth(t) > want.Depth():
		return checkElements(t.Elem(), want, in)
	case have != 0 || (t.Kind() != reflect.Array && t.Kind() != reflect.Struct):
		return &mismatch{"", fmt.Sprintf("the elements have the Go type %v, but must be %s", t, describe(want))}
	}
	return cmp.Or(checkValue(t, want), checkStride(t, want, ""))
}

func compare(t reflect.Type, want *native.Type, path string) *mismatch {
	isArray, component := t.Kind() == reflect.Array, DType(want.DType)
	isStruct := t.Kind() == reflect.Struct && dtypeOf(t) == 0
	switch want.Kind {
	case native.Scalar:
		if dtypeOf(t) == component {
			return nil
		}
	case native.Vector:
		if isStruct && want.Count <= 4 {
			return compareFields(t, asStruct(want), path)
		}
		// A vector of three has room for a fourth, unless it is packed.
		if isArray && dtypeOf(t.Elem()) == component && (t.Len() == want.Count || int(t.Size()) == want.Size) {
			return nil
		}
		if dtypeOf(t) == DTypeComplex64 && component == DTypeFloat32 && want.Count == 2 {
			return nil
		}
	case native.Matrix, native.FixedArray:
		if isArray && t.Len() == want.Count {
			return cmp.Or(compare(t.Elem(), &want.Members[0], path), checkStride(t.Elem(), &want.Members[0], path))
		}
	case native.Struct:
		if isStruct {
			return compareFields(t, want, path)
		}
	default:
		// Nothing but its size is known of a struct with bit-fields, say.
		if int(t.Size()) == want.Size {
			return nil
		}
	}
	return differs(path, "has the Go type %v, but must be %s", t, describe(want))
}

// checkStride is for the elements of a sequence, where the padding at the end of each counts.
func checkStride(t reflect.Type, want *native.Type, path string) *mismatch {
	if int(t.Size()) == want.Size {
		return nil
	}
	return differs(path, "has elements of %d bytes (%v), but they must have %d, as %s%s",
		t.Size(), t, want.Size, describe(want), padding(want.Size-int(t.Size()), "at the end", t.Kind() == reflect.Struct))
}

func padding(bytes int, where string, helps bool) string {
	if bytes <= 0 || !helps {
		return ""
	}
	return fmt.Sprintf("; add `_ [%d]byte` %s", bytes, where)
}

// asStruct describes a vector as the fields x, y, z and w.
func asStruct(vector *native.Type) *native.Type {
	result := native.Type{Kind: native.Struct, Name: vector.Name, Size: vector.Size}
	component := DType(vector.DType)
	size := int(component.goType().Size())
	for i, name := range []string{"x", "y", "z", "w"}[:vector.Count] {
		result.Members = append(result.Members, native.Type{
			Kind: native.Scalar, Name: component.String(), Size: size, DType: vector.DType, Field: name, Offset: i * size,
		})
	}
	return &result
}

// describe spells the Go type for one of the kernel's.
func describe(want *native.Type) string {
	if want.Kind == native.Struct {
		return "a struct like the kernel's " + want.Name
	}
	return fmt.Sprintf("%s, for MSL's %s", goSpelling(want), want.Name)
}

func goSpelling(want *native.Type) string {
	switch component := DType(want.DType).goType(); want.Kind {
	case native.Scalar:
		return fmt.Sprint(component)
	case native.Vector:
		return fmt.Sprintf("[%d]%v", want.Size/int(component.Size()), component)
	case native.Matrix, native.FixedArray:
		return fmt.Sprintf("[%d]%s", want.Count, goSpelling(&want.Members[0]))
	case native.Struct:
		return want.Name
	}
	return fmt.Sprintf("[%d]byte", want.Size)
}

// A pair is a Go field, and the position of the kernel's field for it.
type pair struct {
	goType reflect.Type
	path   string
	offset int
	member int
}

func compareFields(t reflect.Type, want *native.Type, path string) *mismatch {
	pairs, fault := pairFields(nil, t, want, path, 0)
	if fault != nil {
		return fault
	}
	for i, member := range want.Members {
		// Of a union, one member is enough.
		overlaps := func(p pair) bool {
			other := want.Members[p.member]
			return p.member == i || (other.Offset < member.Offset+member.Size && member.Offset < other.Offset+other.Size)
		}
		if !slices.ContainsFunc(pairs, overlaps) {
			return differs(join(path, member.Field), "of the kernel's %s is missing: add it as %s",
				want.Name, describe(&member))
		}
	}
	for i := 1; i < len(pairs); i++ {
		if first, second := pairs[i-1], pairs[i]; first.member == second.member {
			return differs(second.path, "stands for '%s', and so does %s", want.Members[first.member].Field, first.path)
		} else if first.member > second.member {
			return differs(first.path, "comes before %s, but in the kernel's %s '%s' comes after '%s'",
				second.path, want.Name, want.Members[first.member].Field, want.Members[second.member].Field)
		}
	}
	for _, p := range pairs {
		member := &want.Members[p.member]
		if fault := compare(p.goType, member, p.path); fault != nil {
			if fault.field == p.path {
				fault.problem += fmt.Sprintf(" ('%s' of %s)", member.Field, want.Name)
			}
			return fault
		}
		if p.offset != member.Offset {
			return differs(p.path, "is at byte %d, but in the kernel's %s '%s' is at byte %d%s",
				p.offset, want.Name, member.Field, member.Offset, padding(member.Offset-p.offset, "before it", true))
		}
	}
	return nil
}

// pairFields appends a pair for each field of a struct that lies at `offset`.
func pairFields(pairs []pair, t reflect.Type, want *native.Type, path string, offset int) ([]pair, *mismatch) {
	for i := range t.NumField() {
		field := t.Field(i)
		tag := field.Tag.Get("metal")
		if field.Name == "_" && tag == "" {
			continue
		}
		next := pair{goType: field.Type, path: join(path, field.Name), offset: offset + int(field.Offset)}
		switch matches := findMembers(want, field.Name, tag); {
		case len(matches) == 1:
			next.member = matches[0]
			pairs = append(pairs, next)
		case len(matches) > 1:
			return nil, differs(next.path, "could be '%s' or '%s' of the kernel's %s: give it a tag, such as `metal:%[1]q`",
				want.Members[matches[0]].Field, want.Members[matches[1]].Field, want.Name)
		case field.Anonymous && field.Type.Kind() == reflect.Struct && dtypeOf(field.Type) == 0 && tag == "":
			// An embedded struct lends its fields, as a base class does.
			var fault *mismatch
			if pairs, fault = pairFields(pairs, field.Type, want, path, next.offset); fault != nil {
				return nil, fault
			}
		default:
			var names []string
			for _, member := range want.Members {
				names = append(names, member.Field)
			}
			if tag != "" {
				tag = fmt.Sprintf("(tagged %q) ", tag)
			}
			return nil, differs(next.path, "%sis not in the kernel's %s, whose fields are %s",
				tag, want.Name, strings.Join(names, ", "))
		}
	}
	return pairs, nil
}

// findMembers prefers the very name. Without a tag, it goes on to those that differ in case and underscores alone.
func findMembers(want *native.Type, name, tag string) []int {
	fold := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	var matches []int
	for i, member := range want.Members {
		if member.Field == cmp.Or(tag, name) {
			return []int{i}
		}
		if tag == "" && fold(member.Field) == fold(name) {
			matches = append(matches, i)
		}
	}
	return matches
}
