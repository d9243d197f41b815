#include "checking.h"

#include "streams.h"

#include <algorithm>
#include <mutex>

namespace metalloid::python {
namespace {

const Checker* active = nullptr;
bool active_is_strict = false;

std::byte* start_of(const Buffer& buffer) { return static_cast<std::byte*>(buffer.address()); }

/// Host copies of GPU memory. Arguments that overlap on the GPU overlap here, and keep their alignment.
class Mirror {
 public:
  Mirror(const Device& host, std::vector<Buffer> extents) {
    std::ranges::sort(extents, {}, start_of);
    for (const Buffer& extent : extents) {
      std::byte* end = start_of(extent) + extent.size();
      if (ranges_.empty() || start_of(extent) >= ranges_.back().end) {
        ranges_.push_back({start_of(extent) - (reinterpret_cast<std::uintptr_t>(extent.address()) % kAlignment), end});
      }
      ranges_.back().end = std::max(ranges_.back().end, end);
      positions_[start_of(extent)] = ranges_.size() - 1;
    }
    for (const Range& range : ranges_) copies_.push_back(host.allocate(range.end - range.start));
  }

  std::span<std::byte> copy_of(const Buffer& extent) const {
    const std::size_t position = positions_.at(start_of(extent));
    return {start_of(copies_[position]) + (start_of(extent) - ranges_[position].start), extent.size()};
  }

 private:
  static constexpr std::size_t kAlignment = 64;

  struct Range {
    std::byte* start;
    std::byte* end;
  };

  std::vector<Range> ranges_;
  std::vector<Buffer> copies_;
  std::map<std::byte*, std::size_t> positions_;
};

bool needs_mirror(const Tensor& tensor) { return is_cuda(tensor.device()) && tensor.size() != 0; }

bool has_error(const std::vector<Finding>& findings) {
  return !findings.empty() && findings.front().severity == Finding::Severity::error;
}

}  // namespace

const Checker* active_checker() { return active; }

bool is_checking_strictly() { return active_is_strict; }

Buffer extent_of(const Tensor& tensor) {
  if (tensor.size() == 0) return tensor.buffer().slice(0, 0);
  std::int64_t first = tensor.offset();
  std::int64_t last = first;
  for (std::size_t axis = 0; axis < tensor.ndim(); ++axis) {
    const std::int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? first : last) += reach;
  }
  const std::size_t element = size_of(tensor.dtype());
  return tensor.buffer().slice(first * element, (last - first + 1) * element);
}

std::vector<Finding> run_checked(const Checker& checker, const std::vector<TensorUse>& uses,
                                 const std::function<void(const Stream&)>& launch) {
  // In a fused call this can run kernels, which take their own turn.
  for (const TensorUse& use : uses) use.tensor->data();
  // One launch at a time, so that each caller gets its own findings.
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  const Stream stream = checker.device().stream();

  std::vector<Buffer> extents;
  for (const TensorUse& use : uses) {
    if (needs_mirror(*use.tensor)) extents.push_back(extent_of(*use.tensor));
  }
  const Mirror mirror(checker.device(), extents);
  std::vector<Tensor> real;
  for (const TensorUse& use : uses) {
    const Tensor& tensor = real.emplace_back(*use.tensor);
    tensor.synchronize();
    auto* data = static_cast<std::byte*>(tensor.data());
    if (needs_mirror(tensor)) {
      const Buffer extent = extent_of(tensor);
      tensor.stream().read(mirror.copy_of(extent), extent);
      data = mirror.copy_of(extent).data() + (data - start_of(extent));
    }
    *use.tensor = Tensor::wrap(static_cast<void*>(data), tensor.layout(), stream);
  }

  std::exception_ptr failure;
  try {
    launch(stream);
    stream.synchronize();
  } catch (...) {
    failure = std::current_exception();
  }
  std::vector<Finding> findings = checker.take_findings();
  for (std::size_t i = 0; i < uses.size(); ++i) {
    if (!uses[i].written || !needs_mirror(real[i])) continue;
    const Buffer extent = extent_of(real[i]);
    real[i].stream().write(extent, mirror.copy_of(extent));
    real[i].synchronize();
  }
  if (failure && !has_error(findings)) std::rethrow_exception(failure);
  return findings;
}

nb::list to_python(const std::vector<Finding>& findings) {
  static const nb::handle make = from_package("_errors", "Finding");
  nb::list list;
  for (const Finding& finding : findings) {
    const bool has_place = !finding.accesses.empty() && !finding.accesses.front().stack.empty();
    const Finding::Frame place = has_place ? finding.accesses.front().stack.front() : Finding::Frame();
    list.append(make(to_text(to_string(finding.kind)), finding.severity == Finding::Severity::error,
                     to_text(finding.kernel), to_text(place.file), place.line, finding.count,
                     to_text(to_string(finding))));
  }
  return list;
}

void report(const std::vector<Finding>& findings) {
  static const nb::handle deliver = from_package("_check", "report");
  if (!findings.empty()) deliver(to_python(findings));
}

void bind_checking(nb::module_& module) {
  module.def("start_checking", [](bool strict, double deadline) {
    // A checker's device lives for ever, with the kernels that were compiled for it.
    static auto* const checkers = new std::map<std::pair<bool, double>, Checker>;
    const CheckOptions options{.strict = strict, .deadline = std::chrono::duration<double>(deadline)};
    active = &checkers->try_emplace({strict, deadline}, options).first->second;
    active_is_strict = strict;
  });
  module.def("stop_checking", [] { active = nullptr; });
}

}  // namespace metalloid::python
