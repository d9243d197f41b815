// Keeps the values that a backward pass will read, whatever is written in place in the meantime.
#pragma once

#include "tensor/recording.h"
#include "tensor/storage.h"

#include <unordered_map>
#include <unordered_set>

namespace metalloid::autograd {

/// The same elements, under a new identity. Recorders see it as a view.
Tensor alias_of(const Tensor& tensor);

struct KeptTensor {
  /// Throws ArgumentError if the values are lost. `reader` is the operation whose gradient needs them.
  const Tensor& get(std::string_view reader) const;

  Tensor tensor;
  bool is_lost = false;
};

using KeptTensors = std::vector<std::shared_ptr<const KeptTensor>>;

/// It owns none of what it keeps.
class Keeper {
 public:
  /// Another library may write to its own memory unseen, so that is copied, on `stream`.
  std::shared_ptr<const KeptTensor> keep(const Tensor& tensor, const Stream& stream);
  /// Exempts a primal's memory from that. It is large, and a function has no reason to change it.
  void trust(const Tensor& primal);
  /// Copies what the operation is about to overwrite. For a custom function that comes too late.
  void guard(const tensor::Operation& operation);

  std::size_t size() const { return by_storage_.size(); }
  void forget_the_dead();

 private:
  void guard(const Tensor& target, bool is_too_late);

  std::unordered_set<std::shared_ptr<const tensor::Storage>> trusted_;
  std::unordered_multimap<const tensor::Storage*, std::weak_ptr<KeptTensor>> by_storage_;
};

}  // namespace metalloid::autograd
