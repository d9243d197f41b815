#include "tensor/recording.h"

#include <utility>

namespace metalloid::tensor {
namespace {

Recorder*& newest() {
  thread_local Recorder* recorder = nullptr;
  return recorder;
}

}  // namespace

Recorder::Recorder(std::function<void(const Operation&)> callback)
    : callback_(std::move(callback)), outer_(std::exchange(newest(), this)) {}

Recorder::~Recorder() { newest() = outer_; }

bool Recorder::is_listening() { return newest() != nullptr && newest()->callback_; }

void Recorder::report(const Operation& operation) {
  if (!is_listening()) return;
  const Recorder& listener = *newest();
  const Recorder hidden;
  listener.callback_(operation);
}

void Recorder::outside(const std::function<void()>& work) const {
  const Recorder restores_the_newest;
  newest() = outer_;
  work();
}

}  // namespace metalloid::tensor
