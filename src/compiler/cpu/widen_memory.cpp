// Turns one thread's load or store into that of a SIMD group.
//
// If the address has a pattern, the usual case is a few plain vector accesses. That needs the pattern's guesses to be
// right, and inactive lanes to be harmless or absent; a loop over the active lanes stands behind it for the rest.
// An address with no pattern gets the processor's gather or scatter, or that loop.

#include "compiler/cpu/widen_memory.h"

#include "compiler/cpu/components.h"
#include "compiler/cpu/shared_code.h"
#include "compiler/support/ir.h"
#include "compiler/support/pieces.h"
#include "compiler/support/regions.h"

#include <llvm/Analysis/VectorUtils.h>

using namespace llvm;

namespace metalloid::compiler::cpu {
namespace {

/// Counts of permutations: for an access to be worth a call, and for a kernel to be slow to compile without calls.
constexpr std::uint64_t kManyInAccess = 8;
constexpr std::uint64_t kManyInKernel = 128;

class Access {
 public:
  Access(WideBuilder& builder, Instruction& access)
      : builder_(builder),
        access_(access),
        address_(getLoadStorePointerOperand(&access)),
        type_(getLoadStoreType(&access)),
        elements_(type_->isVectorTy() ? cast<FixedVectorType>(type_)->getNumElements() : 1),
        size_(static_cast<std::int64_t>(access_size(access))),
        pattern_(builder.patterns.find(address_)) {
    if (!pattern_) return;
    const unsigned contiguous = longest_run(size_);
    const unsigned repeated = longest_run(0);
    run_ = std::max(contiguous, repeated);
    repeats_ = repeated > contiguous;
  }

  /// Roughly how many the access needs, or 0 if they are few.
  std::uint64_t permutations() const {
    if (access_.isVolatile() || uses_gather() || type_->isPointerTy() || type_->isIntegerTy(1)) return 0;
    const std::uint64_t count =
        (pattern_ ? kSimdWidth / run_ : 0) + (is_plain_copy() ? 0 : size_ / 2 * Log2_32(elements_));
    return count >= kManyInAccess ? count : 0;
  }

  void widen_load() {
    if (!is_shared()) {
      Value* data = load();
      builder_.set_vector(&access_, data);
      if (elements_ > 1) set_components(separate(builder_, data));
      return;
    }
    Value* address = load_to_memory();
    builder_.set_vector(&access_, builder_.CreateAlignedLoad(data_type(), address, Align(1)));
    if (elements_ > 1 && !is_plain_copy()) set_components(separate_from(builder_, address, data_type()));
  }

  void widen_store() {
    Value* value = access_.getOperand(0);
    Components parts;
    for (unsigned i = 0; i < (is_plain_copy() ? 1 : elements_); ++i) {
      parts.push_back(builder_.vector(elements_ == 1 || is_plain_copy() ? value : findScalarElement(value, i)));
    }
    is_shared() ? store_from_memory(interleave_in_memory(builder_, parts)) : store(interleave(builder_, parts));
  }

 private:
  /// Whether the access is one end of a copy, which never separates the components.
  bool is_plain_copy() const {
    if (isa<StoreInst>(access_)) return isa<LoadInst>(access_.getOperand(0));
    return none_of(access_.users(),
                   [](const User* user) { return isa<ExtractElementInst>(user) && !user->use_empty(); });
  }

  bool is_shared() const { return builder_.shares_permutations && permutations() != 0; }

  void set_components(const Components& parts) {
    for (User* user : access_.users()) {
      if (isa<ExtractElementInst>(user))
        builder_.set_vector(user, parts[cast<ConstantInt>(user->getOperand(1))->getZExtValue()]);
    }
  }

  Value* load() {
    if (uses_gather()) {
      return tag(builder_.CreateMaskedGather(data_type(), builder_.vector(address_), Align(1), flags()));
    }
    if (!pattern_) return load_by_lane();
    const auto masked_or_by_lane = [&] {
      leader_addresses_ = {};  // Those of the other branch do not reach this one.
      const auto masked = [&] {
        return tag(builder_.CreateMaskedLoad(data_type(), run_address(0), Align(1), flags()));
      };
      const auto by_lane = [&] { return load_by_lane(); };
      const bool can_mask = has_masked_form() && !spare_lanes_are_harmless();
      return can_mask ? builder_.choose(pattern_holds(builder_, address_), masked, by_lane) : by_lane();
    };
    if (masks_are_free() && !spare_lanes_are_harmless()) return masked_or_by_lane();
    return builder_.choose(can_use_runs(spare_lanes_are_harmless()), [&] { return load_runs(); }, masked_or_by_lane);
  }

  void store(Value* data) {
    if (uses_gather()) {
      tag(builder_.CreateMaskedScatter(data, builder_.vector(address_), Align(1), flags()));
      return;
    }
    if (!pattern_) {
      store_by_lane(data);
      return;
    }
    const bool blend = spare_lanes_are_harmless() && is_one_vector();
    const auto masked_or_by_lane = [&] {
      leader_addresses_ = {};  // Those of the other branch do not reach this one.
      const auto masked = [&]() -> Value* {
        tag(builder_.CreateMaskedStore(data, run_address(0), Align(1), flags()));
        return nullptr;
      };
      const auto by_lane = [&] { return store_by_lane(data); };
      const bool can_mask = masks_are_free() || (has_masked_form() && !blend);
      return can_mask ? builder_.choose(pattern_holds(builder_, address_), masked, by_lane) : by_lane();
    };
    if (masks_are_free()) {
      masked_or_by_lane();
      return;
    }
    const auto runs = [&] { return store_runs(blend ? builder_.CreateSelect(flags(), data, load_runs()) : data); };
    builder_.choose(can_use_runs(blend), runs, masked_or_by_lane);
  }

  /// Returns an address that holds the data.
  Value* load_to_memory() {
    Value* memory = builder_.temporary();
    const auto by_lane = [&] { return load_by_lane_to(memory); };
    if (!pattern_) return by_lane();
    const auto runs = [&]() -> Value* {
      prefetch_for_neighbours();
      if (run_ == kSimdWidth && !repeats_) return builder_.CreateAddrSpaceCast(run_address(0), memory->getType());
      share_runs("load", memory, [&](Access& shared, Value* to) { store_slot(builder_, shared.read_runs(), to); });
      return memory;
    };
    return builder_.choose(can_use_runs(spare_lanes_are_harmless()), runs, by_lane);
  }

  void store_from_memory(Value* memory) {
    const auto by_lane = [&] { return store_by_lane_from(memory); };
    if (!pattern_) {
      by_lane();
      return;
    }
    const auto runs = [&]() -> Value* {
      prefetch_for_neighbours();
      share_runs("store", memory, [&](Access& shared, Value* from) {
        shared.write_runs(load_slot(builder_, shared.data_type(), from));
      });
      return nullptr;
    };
    builder_.choose(can_use_runs(false), runs, by_lane);
  }

  /// Calls a function that serves every access with this pattern and size. It takes the address of each class.
  void share_runs(StringRef verb, Value* memory, function_ref<void(Access&, Value*)> body) {
    SmallVector<Value*> pointers{memory};
    std::string name = (verb + "." + Twine(elements_) + "x" + Twine(type_->getScalarSizeInBits())).str();
    for (const auto [lane, leader] : enumerate(pattern_->leader)) {
      if (leader == lane) pointers.push_back(run_address(lane));
      name += (" " + Twine(leader) + ":" + Twine(pattern_->offset[lane] - pattern_->offset[leader])).str();
    }
    call_shared(builder_, name, pointers, [&](ArrayRef<Value*> parameters) {
      Access shared = *this;
      shared.is_anonymous_ = true;
      shared.type_ = type_->getWithNewType(builder_.getIntNTy(type_->getScalarSizeInBits()));
      const auto* address = parameters.begin();
      for (const auto [lane, leader] : enumerate(pattern_->leader)) {
        if (leader == lane) shared.leader_addresses_[lane] = *++address;
      }
      body(shared, parameters.front());
    });
  }
  /// The greatest power of two such that, in each run of that many lanes, the addresses are `step` apart.
  unsigned longest_run(std::int64_t step) const {
    unsigned run = kSimdWidth;
    for (unsigned lane = 1; lane < kSimdWidth; ++lane) {
      const bool continues = pattern_->leader[lane] == pattern_->leader[lane - 1] &&
                             pattern_->offset[lane] == pattern_->offset[lane - 1] + step;
      if (!continues) run = MinAlign(run, lane);
    }
    return run;
  }

  bool is_one_vector() const { return run_ == kSimdWidth && !repeats_ && elements_ == 1; }
  bool all_active() const { return builder_.mask == builder_.getInt32(~0U); }
  /// AVX2 masks only words, and more slowly than it makes a plain access, but far faster than a loop over the lanes.
  bool has_masked_form() const {
    const bool takes_words = builder_.architecture == Architecture::avx2 && size_ == 4 && !access_.isVolatile();
    return (builder_.architecture == Architecture::avx512 || takes_words) && is_one_vector() && !all_active();
  }
  bool masks_are_free() const { return has_masked_form() && builder_.architecture == Architecture::avx512; }

  /// Whether there is a gather or scatter that beats separate accesses. AVX2's does not when the offsets are constants.
  bool uses_gather() const {
    if (elements_ != 1 || size_ < 4 || access_.isVolatile()) return false;
    if (builder_.architecture == Architecture::avx512) return !pattern_ || run_ == 1;
    return builder_.architecture == Architecture::avx2 && isa<LoadInst>(access_) && !pattern_;
  }

  /// Only this thread can see scratch memory, which has a margin. Some lane is active, so all are within that.
  bool spare_lanes_are_harmless() const {
    if (!is_in_region(access_, Region::threadgroup) && !is_in_region(access_, Region::thread)) return false;
    const auto spans = pattern_->spans();
    return spans.size() == 1 && spans.front().length + size_ <= kThreadgroupMargin;
  }

  Value* can_use_runs(bool with_any_mask) {
    Value* holds = pattern_holds(builder_, address_);
    return with_any_mask ? holds
                         : builder_.CreateAnd(holds, builder_.CreateICmpEQ(builder_.mask, builder_.getInt32(~0U)));
  }

  FixedVectorType* lanes_type(unsigned lanes) const {
    return FixedVectorType::get(type_->getScalarType(), lanes * elements_);
  }
  FixedVectorType* data_type() const { return lanes_type(kSimdWidth); }
  Value* flags() { return builder_.to_flags(builder_.mask); }

  Value* tag(Instruction* access) const {
    if (!is_anonymous_) access->setMetadata(LLVMContext::MD_tbaa, access_.getMetadata(LLVMContext::MD_tbaa));
    return access;
  }

  Value* read(Type* type, Value* address) {
    LoadInst* load = builder_.CreateAlignedLoad(type, address, Align(1), access_.isVolatile());
    if (!is_anonymous_) copy_aliasing(access_, *load);
    return load;
  }

  void write(Value* value, Value* address) {
    tag(builder_.CreateAlignedStore(value, address, Align(1), access_.isVolatile()));
  }

  Value* run_address(unsigned lane) {
    const unsigned leader = pattern_->leader[lane];
    Value*& base = leader_addresses_[leader];
    if (!base) base = OneLane(builder_, builder_.getInt32(leader)).get(address_);
    return builder_.CreatePtrAdd(base, builder_.getInt64(pattern_->offset[lane] - pattern_->offset[leader]));
  }

  /// A kernel's SIMD groups, and then its threadgroups, mostly take neighbouring pieces of memory. On a GPU they do so
  /// at once. Here each first jumps through all its own pieces, which hides the stream from the hardware's prefetcher.
  void prefetch_for_neighbours() {
    constexpr int kSimdGroupsAhead = 2;
    constexpr int kSecondLevelCache = 2;
    const std::int64_t bytes = run_ * size_;
    if (repeats_ || run_ < kSimdWidth / 2 || !is_in_region(access_, Region::device)) return;
    for (unsigned lane = 0; lane < kSimdWidth; lane += run_) {
      for (std::int64_t line = 0; line < bytes; line += 64) {
        Value* address = builder_.CreatePtrAdd(run_address(lane), builder_.getInt64((kSimdGroupsAhead * bytes) + line));
        builder_.CreateIntrinsic(
            Intrinsic::prefetch, address->getType(),
            {address, builder_.getInt32(0), builder_.getInt32(kSecondLevelCache), builder_.getInt32(1)});
      }
    }
  }

  Value* load_runs() {
    prefetch_for_neighbours();
    return read_runs();
  }

  Value* read_runs() {
    if (run_ == 1 && elements_ == 1) {
      Value* data = PoisonValue::get(data_type());
      for (unsigned lane = 0; lane < kSimdWidth; ++lane) {
        data = builder_.CreateInsertElement(data, read(type_, run_address(lane)), lane);
      }
      return data;
    }
    SmallVector<Value*> runs;
    for (unsigned lane = 0; lane < kSimdWidth; lane += run_) {
      Value* data = read(lanes_type(repeats_ ? 1 : run_), run_address(lane));
      if (repeats_) {
        SmallVector<int> repeated;
        for (unsigned i = 0; i < run_ * elements_; ++i) repeated.push_back(static_cast<int>(i % elements_));
        data = builder_.CreateShuffleVector(data, repeated);
      }
      runs.push_back(data);
    }
    return runs.size() == 1 ? runs.front() : concatenateVectors(builder_, runs);
  }

  Value* store_runs(Value* data) {
    prefetch_for_neighbours();
    write_runs(data);
    return nullptr;
  }

  void write_runs(Value* data) {
    const unsigned lanes = repeats_ ? 1 : run_;
    for (unsigned lane = run_ - lanes; lane < kSimdWidth; lane += run_) {
      Value* part = lanes * elements_ == 1 ? builder_.CreateExtractElement(data, lane)
                                           : builder_.CreateShuffleVector(
                                                 data, createSequentialMask(lane * elements_, lanes * elements_, 0));
      write(part, run_address(lane));
    }
  }

  Value* load_by_lane() { return load_slot(builder_, data_type(), load_by_lane_to(builder_.temporary())); }

  Value* load_by_lane_to(Value* memory) {
    for_each_lane(builder_, [&](OneLane& lane) {
      Value* value = read(type_, lane.get(address_));
      builder_.CreateStore(value, lane.element(memory, type_));
    });
    return memory;
  }

  Value* store_by_lane(Value* data) {
    Value* memory = builder_.temporary();
    store_slot(builder_, data, memory);
    return store_by_lane_from(memory);
  }

  Value* store_by_lane_from(Value* memory) {
    for_each_lane(builder_, [&](OneLane& lane) {
      Value* value = builder_.CreateLoad(type_, lane.element(memory, type_));
      write(value, lane.get(address_));
    });
    return nullptr;
  }

  WideBuilder& builder_;
  Instruction& access_;
  Value* address_;
  Type* type_;
  unsigned elements_;
  std::int64_t size_;
  const LanePattern* pattern_;
  /// Lanes go in runs of this many, which are contiguous, or which all have one address if `repeats_`.
  unsigned run_ = 1;
  bool repeats_ = false;
  /// In a shared function, which cannot say what memory it touches.
  bool is_anonymous_ = false;
  std::array<Value*, kSimdWidth> leader_addresses_{};
};

}  // namespace

bool has_many_permutations(WideBuilder& builder, Function& kernel) {
  std::uint64_t count = 0;
  for (Instruction& access : instructions(kernel)) {
    const Value* address = getLoadStorePointerOperand(&access);
    if (address && builder.varying.contains(address)) count += Access(builder, access).permutations();
  }
  return count > kManyInKernel;
}

void widen_load(WideBuilder& builder, LoadInst& load) { Access(builder, load).widen_load(); }

void widen_store(WideBuilder& builder, StoreInst& store) { Access(builder, store).widen_store(); }

}  // namespace metalloid::compiler::cpu
