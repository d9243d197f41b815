// metalloid::float64 is IEEE binary64 on integers, for devices that have no `double`. docs/float64.md is its manual.
//
// Apple's compiler gets these files too (src/source/flatten.cpp). So they use only what it has, and no name in
// capitals that a user's macro could replace.
#pragma once

#include <metalloid/float64/literal.h>
#include <metalloid/float64/math.h>
#include <metalloid/float64/simd.h>
#include <metalloid/float64/type.h>
