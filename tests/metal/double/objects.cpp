#include "metal/double/objects.h"

#include "metal/double/control.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <set>
#include <unordered_set>
#include <vector>

namespace metal_double {
namespace {

constexpr std::size_t kQuarantine = 1 << 16;

struct Runtime {
  std::unordered_set<const Object*> alive;
  std::deque<void*> freed;
  std::map<std::string, Object*> classes;
  /// A selector is the address of its name here. The number counts its messages.
  std::map<std::string, std::size_t, std::less<>> selectors;
};

/// Never destroyed, as the real one is not.
Runtime& runtime() {
  static auto* const instance = new Runtime;
  return *instance;
}

extern const Class kPool;

struct Pool : Object {
  Pool() : Object(kPool), outer(std::exchange(innermost, this)) {}

  void drain() {
    require(innermost == this, "an autorelease pool was drained out of order, or by another thread");
    while (!objects.empty()) {
      Object* object = objects.back();
      objects.pop_back();
      release(object);
    }
    innermost = outer;
    release(this);
  }

  std::vector<Object*> objects;
  Pool* outer;
  static inline thread_local Pool* innermost = nullptr;
};

const Class kPool("NSAutoreleasePool", {{"drain", method([](Pool& self) { self.drain(); })}}, allocatable<Pool>());

const Methods& root_methods() {
  static const auto* const methods = new Methods{
      {"init", method([](Object& self) { return &self; })},
      {"retain", method([](Object& self) { return ++self.references, &self; })},
      {"release", method([](Object& self) { release(&self); })},
      {"autorelease", method([](Object& self) { return autoreleased(&self); })},
      // So that a message which is not known here is sent, and caught.
      {"respondsToSelector:", method([](Object&, const char*) { return true; })},
      {"retainCount", getter<&Object::references>()},
  };
  return *methods;
}

struct Nothing {
  long integer = 0;
  double real = 0;
};

}  // namespace

void violation(const std::string& rule) {
  std::fprintf(stderr, "Metal double: %s\n", rule.c_str());
  std::abort();
}

std::recursive_mutex& big_lock() {
  static auto* const lock = new std::recursive_mutex;
  return *lock;
}

Class::Class(std::string name, Methods methods, Methods class_methods)
    : name(*new std::string(std::move(name))), methods(*new Methods(std::move(methods))) {
  if (!class_methods.empty())
    runtime().classes[this->name] = new Object(*new Class("class " + this->name, std::move(class_methods)));
}

Object::Object(const Class& type) : type(type) { runtime().alive.insert(this); }

Object::~Object() { runtime().alive.erase(this); }

void Object::operator delete(void* address) {
  std::deque<void*>& freed = runtime().freed;
  freed.push_back(address);
  if (freed.size() <= kQuarantine) return;
  ::operator delete(freed.front());
  freed.pop_front();
}

void require_alive(const Object* object, std::string_view use) {
  require(runtime().alive.contains(object), "{}: the object has been freed, or is no object", use);
}

void release(Object* object) {
  require_alive(object, "release");
  if (--object->references == 0) delete object;
}

void add_to_pool(Object* object) {
  require(Pool::innermost != nullptr, "a {} was autoreleased with no pool in place", object->type.name);
  Pool::innermost->objects.push_back(object);
}

// The layout that Clang's Block ABI gives a block.
struct Block::Layout {
  static constexpr int kHasHelpers = 1 << 25;
  struct Descriptor {
    std::size_t reserved;
    std::size_t size;
    void (*copy)(void* to, const void* from);
    void (*dispose)(void* block);
  };

  void* isa;
  int flags;
  int reserved;
  void (*invoke)(void* block, Object* argument);
  const Descriptor* descriptor;
};

Block::Block(const void* original) {
  const Layout::Descriptor& descriptor = *static_cast<const Layout*>(original)->descriptor;
  copy_ = static_cast<Layout*>(std::memcpy(::operator new(descriptor.size), original, descriptor.size));
  if ((copy_->flags & Layout::kHasHelpers) != 0) descriptor.copy(copy_, original);
}

Block::~Block() {
  if ((copy_->flags & Layout::kHasHelpers) != 0) copy_->descriptor->dispose(copy_);
  ::operator delete(copy_);
}

void Block::operator()(Object* argument) const { copy_->invoke(copy_, argument); }

std::map<std::string, long> control::references() {
  const std::scoped_lock lock(big_lock());
  std::map<std::string, long> counts;
  for (const Object* object : runtime().alive) counts[object->type.name] += object->references;
  return counts;
}

std::size_t control::messages(const std::string& selector) {
  const std::scoped_lock lock(big_lock());
  return runtime().selectors.at(selector);
}

control::Settings& control::settings() {
  static Settings settings;
  return settings;
}

// NOLINTBEGIN(clang-diagnostic-reserved-*): the names are Apple's
#pragma GCC visibility push(default)
extern "C" {

const char* sel_registerName(const char* name) {
  const std::scoped_lock lock(big_lock());
  return runtime().selectors.try_emplace(name).first->first.c_str();
}

// A null class would swallow its messages, so one that is not known here gets no methods instead.
void* objc_lookUpClass(const char* name) {
  const std::scoped_lock lock(big_lock());
  Object*& object = runtime().classes[name];
  if (object == nullptr) object = new Object(*new Class(std::string("class ") + name, {}));
  return object;
}

void* objc_getProtocol(const char* /*name*/) { return nullptr; }

void objc_msgSend_stret() { violation("no method here returns a struct"); }

void* _NSConcreteStackBlock[32];
void* _NSConcreteGlobalBlock[32];
void _Block_object_assign() { violation("__block variables are not supported"); }
void _Block_object_dispose() { violation("__block variables are not supported"); }

__attribute__((used, visibility("hidden"))) Method metal_double_find_method(const Object* receiver,
                                                                            const char* selector) {
  // A message to nil gives zero, in either kind of register.
  if (receiver == nullptr) return reinterpret_cast<Method>(+[] { return Nothing(); });
  const std::scoped_lock lock(big_lock());
  require_alive(receiver, selector);
  ++runtime().selectors.find(std::string_view(selector))->second;
  for (const Methods* methods : {&receiver->type.methods, &root_methods()}) {
    if (const auto found = methods->find(std::string_view(selector)); found != methods->end()) return found->second;
  }
  violation(fmt::format("a {} does not answer {}", receiver->type.name, selector));
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(clang-diagnostic-reserved-*)

}  // namespace metal_double

// Finds the method and jumps to it with the arguments untouched. No message here has a floating-point argument.
asm(R"(
  .text
  .globl objc_msgSend, objc_msgSend_fpret
  .type objc_msgSend, @function
  .type objc_msgSend_fpret, @function
objc_msgSend:
objc_msgSend_fpret:
  push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9; push %rax
  call metal_double_find_method
  mov %rax, %r11
  pop %rax; pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi
  jmp *%r11
)");
