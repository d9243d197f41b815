#include "runtime/bad_indices.h"

#include "runtime/state.h"

#include <metalloid/tensor.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace metalloid::runtime {
namespace {

struct Note {
  std::uint32_t claimed;
  std::uint32_t site;
  std::int64_t index;
  std::int64_t extent;
};

// As in kernels/ops/bad_index.h.
constexpr std::int64_t kNotFinite = -1;
constexpr std::int64_t kNotConverged = -2;

struct Sites {
  std::mutex mutex;
  std::vector<std::string> ops;
};

Sites& sites() {
  static auto* const instance = new Sites;
  return *instance;
}

}  // namespace

std::uint32_t index_site(std::string_view op) {
  const std::scoped_lock lock(sites().mutex);
  std::vector<std::string>& ops = sites().ops;
  const auto site = std::ranges::find(ops, op) - ops.begin();
  if (site == std::ssize(ops)) ops.emplace_back(op);
  return static_cast<std::uint32_t>(site);
}

Buffer BadIndices::note(const Device& device) {
  const std::scoped_lock lock(mutex_);
  if (!note_) {
    // A graph's note must be clear before any stream replays it.
    const Buffer note = device.allocate(sizeof(Note));
    const Stream stream = device.create_stream();
    stream.fill(note, 0);
    stream.synchronize();
    note_ = note;
  }
  return *note_;
}

std::optional<Buffer> BadIndices::note_if_any() {
  const std::scoped_lock lock(mutex_);
  return note_;
}

void BadIndices::watch(const Buffer& note) {
  const std::scoped_lock lock(mutex_);
  if (std::ranges::find(watched_, note.address(), &Buffer::address) == watched_.end()) watched_.push_back(note);
  is_watching_ = true;
}

void BadIndices::check_notes(detail::StreamState& stream) {
  std::optional<Note> first;
  {
    // A second waiter must not return before the notes are read.
    const std::scoped_lock lock(mutex_);
    for (const Buffer& buffer : watched_) {
      Note note = {};
      stream.queue->read(std::as_writable_bytes(std::span(&note, 1)), buffer);
      if (note.claimed == 0) continue;
      stream.queue->fill(buffer, 0);
      if (!first) first = note;
    }
    watched_.clear();
    is_watching_ = false;
  }
  if (!first) return;
  const std::scoped_lock lock(sites().mutex);
  const std::string& op = sites().ops.at(first->site);
  if (first->extent == kNotFinite) {
    throw ArgumentError(
        fmt::format("{}: expected finite values, but matrix {} has a NaN or an infinity", op, first->index));
  }
  if (first->extent == kNotConverged) {
    throw Error(fmt::format("{}: matrix {} did not converge within max_sweeps", op, first->index));
  }
  throw IndexError(fmt::format("{}: expected an index into {} elements, but got {}", op, first->extent, first->index));
}

}  // namespace metalloid::runtime
