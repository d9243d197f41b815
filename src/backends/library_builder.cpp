#include "backends/stored_kernels.h"
#include "runtime/archive.h"
#include "runtime/digest.h"
#include "runtime/profiling.h"
#include "runtime/state.h"
#include "source/flatten.h"

#include <metalloid/library_file.hpp>
#include <metalloid/version.hpp>

#include <fmt/format.h>

#include <set>

namespace metalloid {

struct detail::LibraryBuilderState {
  std::mutex mutex;
  runtime::LibraryIndex index{.release = std::string(version()), .compiler = runtime::build_id(), .sources = {}};
  /// The sections of the index.
  std::string stored;
};

namespace {

using runtime::StoredSource;

constexpr std::size_t kMaxClashesShown = 20;

Diagnostic error_in(const std::string& path, std::string message) {
  return {.file = path, .message = std::move(message), .source_line = {}};
}

/// The canonical paths of the headers that have been read.
std::set<std::string> headers_read(SourceFiles& files) {
  std::set<std::string> headers;
  std::error_code ignored;
  for (const std::string& path : files.paths()) {
    if (files.read(path) != nullptr) headers.insert(std::filesystem::weakly_canonical(path, ignored).string());
  }
  return headers;
}

void check_reads_only(SourceFiles& files, const std::set<std::string>& allowed) {
  for (const std::string& header : headers_read(files)) {
    if (allowed.contains(header)) continue;
    throw CompileError({error_in(files.main().path.string(),
                                 fmt::format("'{}' cannot be stored in a library file; name it in the #include, or in "
                                             "a macro that has no other definition",
                                             header))});
  }
}

void check_names_are_free(const std::vector<StoredSource>& earlier, const StoredSource& source) {
  const std::set<std::string_view> names(source.kernel_names.begin(), source.kernel_names.end());
  std::vector<Diagnostic> errors;
  for (const StoredSource& other : earlier) {
    for (const std::string& name : other.kernel_names) {
      if (!names.contains(name) || errors.size() == kMaxClashesShown) continue;
      errors.push_back(error_in(source.path, fmt::format("the library already has a kernel '{}', from {}; rename one, "
                                                         "or give it another [[host_name]]",
                                                         name, other.path)));
    }
  }
  if (!errors.empty()) throw CompileError(std::move(errors));
}

std::unique_ptr<compiler::Program> parse(const std::shared_ptr<SourceFiles>& files, const CompileOptions& options) {
  const runtime::CompileSpan span("parse", files->main().path.string());
  return std::make_unique<compiler::Program>(files, options);
}

}  // namespace

LibraryBuilder::LibraryBuilder() : state_(std::make_shared<detail::LibraryBuilderState>()) {}

// The files are parsed as they are, for their diagnostics. The kernels are then compiled from the flattened text, which
// proves that it is enough, and that a later release is given what this one compiled.
std::vector<Diagnostic> LibraryBuilder::add(const Source& source, const CompileOptions& options,
                                            const Progress& progress) const {
  detail::LibraryBuilderState& builder = *detail::Access::state(*this);
  const auto files = std::make_shared<SourceFiles>(source);
  const auto flattened = std::make_shared<SourceFiles>(Source{.text = flatten(*files, options), .path = source.path});
  const std::set<std::string> inlined = headers_read(*files);
  const LibraryInfo info = parse(files, options)->info();
  check_reads_only(*files, inlined);

  StoredSource entry;
  entry.path = source.path.string();
  entry.options = options;
  entry.options.include_dirs.clear();
  for (const KernelInfo& kernel : info.kernels) entry.kernel_names.push_back(kernel.name);
  entry.constants = info.constants;
  // Once before the long work, and again after it, as another thread may have added the same name.
  std::unique_lock lock(builder.mutex);
  check_names_are_free(builder.index.sources, entry);
  lock.unlock();

  const std::unique_ptr<compiler::Program> program = parse(flattened, entry.options);
  check_reads_only(*flattened, {});
  if (runtime::pack(program->info().kernels, program->info().constants) !=
      runtime::pack(info.kernels, info.constants)) {
    throw InternalError(fmt::format("inlining the includes of {} changed its kernels", entry.path));
  }
  std::string stored;
  entry.text = runtime::append_section(stored, flattened->main().text);
  entry.compiled = backends::store_kernels(*program, stored, progress);

  lock.lock();
  check_names_are_free(builder.index.sources, entry);
  builder.stored += stored;
  builder.index.sources.push_back(std::move(entry));
  return info.warnings;
}

void LibraryBuilder::write(const std::filesystem::path& path) const {
  detail::LibraryBuilderState& builder = *detail::Access::state(*this);
  const std::scoped_lock lock(builder.mutex);
  runtime::write_library_file(path, builder.index, builder.stored);
}

}  // namespace metalloid
