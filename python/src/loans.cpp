#include "loans.h"

#include "../../src/tensor/deferral.h"
#include "exchange.h"
#include "streams.h"

#include <atomic>
#include <deque>
#include <mutex>
#include <unordered_map>

namespace metalloid::python {
namespace {

struct Ledger {
  std::mutex mutex;
  /// The number of loans of each buffer, by its address.
  std::unordered_map<const void*, int> shared;
  std::vector<Loan*> ended;
  std::atomic<bool> has_ended = false;
  bool settling_scheduled = false;
  bool exiting = false;
  /// Guarded by the GIL.
  std::deque<std::pair<Event, std::unique_ptr<Loan>>> in_use;
};

Ledger& ledger() {
  static auto* const instance = new Ledger;
  return *instance;
}

int settle_when_idle(void* /*argument*/) {
  std::unique_lock lock(ledger().mutex);
  ledger().settling_scheduled = false;
  lock.unlock();
  release_returned();
  return 0;
}

void settle_ended(Ledger& loans) {
  std::unique_lock lock(loans.mutex);
  const std::vector<Loan*> ended = std::exchange(loans.ended, {});
  loans.has_ended = false;
  lock.unlock();
  for (Loan* each : ended) {
    std::unique_ptr<Loan> loan(each);
    if (loan->user) loans.in_use.emplace_back(loan->user->record(), std::move(loan));
  }
}

}  // namespace

void Loan::share(const Tensor& tensor) {
  if (is_cuda(tensor.device()) || tensor.size() == 0) return;
  shared_ = tensor::buffer_identity(tensor);
  const std::scoped_lock lock(ledger().mutex);
  ++ledger().shared[shared_];
}

void Loan::end(Loan* loan) noexcept {
  Ledger& loans = ledger();
  const std::scoped_lock lock(loans.mutex);
  if (loan->shared_ != nullptr && --loans.shared[loan->shared_] == 0) loans.shared.erase(loan->shared_);
  if (loans.exiting) return;
  loans.ended.push_back(loan);
  loans.has_ended = true;
  if (!loans.settling_scheduled) loans.settling_scheduled = Py_AddPendingCall(settle_when_idle, nullptr) == 0;
}

bool is_shared_on_host(const Tensor& tensor) {
  if (is_cuda(tensor.device())) return false;
  const std::scoped_lock lock(ledger().mutex);
  return ledger().shared.contains(tensor::buffer_identity(tensor));
}

void release_returned() {
  Ledger& loans = ledger();
  try {
    if (loans.has_ended) settle_ended(loans);
    while (!loans.in_use.empty() && loans.in_use.front().first.done()) {
      // Destroyed once the list is whole again, as that may run Python code.
      const auto finished = std::move(loans.in_use.front());
      loans.in_use.pop_front();
    }
  } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch): the device is lost, and its next use says so
  }
}

void start_exchange() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    const std::scoped_lock lock(ledger().mutex);
    ledger().exiting = true;
  }));
}

}  // namespace metalloid::python
