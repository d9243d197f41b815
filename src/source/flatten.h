#pragma once

#include "source/source_files.h"

#include <metalloid/source.hpp>

#include <string>

namespace metalloid {

/// The main text with the user's headers and <metalloid/float64.h> written into it, so that any MSL compiler can take
/// it with no files and no include path. It still needs the macros of `options`. Throws CompileError past 64 MiB.
///
/// No condition is evaluated, as another compiler may decide it otherwise: every branch keeps its includes, and
/// `#pragma once` becomes a guard. `#line` keeps the places of diagnostics. A header that is not found is left to the
/// compiler's own. An include that cannot be followed becomes an `#error`, which does no harm in a disabled branch.
std::string flatten(SourceFiles& files, const CompileOptions& options);

}  // namespace metalloid
