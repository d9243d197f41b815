#include "c/handles.h"
#include "c/values.h"

#include <metalloid/tensor_files.hpp>

using namespace metalloid;
using namespace metalloid::c;

metalloid_tensor::metalloid_tensor(Tensor tensor)
    : value(std::move(tensor)),
      info{.layout = describe(value.layout()),
           .nbytes = value.nbytes(),
           .offset = value.offset(),
           // A device lives for ever.
           .device = value.device().info().id.c_str(),
           .contiguous = value.is_contiguous(),
           .read_only = value.is_read_only()} {}

metalloid_error* metalloid_tensor_empty(const metalloid_stream* stream, metalloid_dtype dtype, const int64_t* shape,
                                        size_t ndim, metalloid_tensor** tensor) {
  return create(tensor,
                [&] { return Tensor::empty(to_extents(shape, ndim, "the shape"), to_dtype(dtype), where(stream)); });
}

metalloid_error* metalloid_tensor_from_bytes(const metalloid_stream* stream, metalloid_dtype dtype,
                                             const int64_t* shape, size_t ndim, const void* bytes, size_t size,
                                             metalloid_tensor** tensor) {
  return create(tensor, [&] {
    return Tensor::from_bytes(bytes_of(bytes, size, "the host's memory"), to_extents(shape, ndim, "the shape"),
                              to_dtype(dtype), where(stream));
  });
}

metalloid_error* metalloid_tensor_from_buffer(const metalloid_stream* stream, const metalloid_buffer* buffer,
                                              const metalloid_layout* layout, int64_t offset,
                                              metalloid_tensor** tensor) {
  return create(tensor, [&] { return Tensor::from_buffer(get(buffer), to_layout(layout), offset, where(stream)); });
}

metalloid_error* metalloid_tensor_wrap(const metalloid_stream* stream, void* data, const metalloid_layout* layout,
                                       bool read_only, metalloid_release_callback release, void* context,
                                       metalloid_tensor** tensor) {
  return give(tensor, [&] {
    return wrap_memory<metalloid_tensor>(release, context, [&](const std::shared_ptr<void>& owner) {
      return read_only ? Tensor::wrap(static_cast<const void*>(data), to_layout(layout), get(stream), owner)
                       : Tensor::wrap(data, to_layout(layout), get(stream), owner);
    });
  });
}

metalloid_error* metalloid_tensor_load_npy(const metalloid_stream* stream, const char* path,
                                           metalloid_tensor** tensor) {
  return create(tensor, [&] { return load_npy(need_text(path, "the path"), where(stream)); });
}

metalloid_error* metalloid_tensor_get_info(const metalloid_tensor* tensor, const metalloid_tensor_info** info) {
  return give(info, [&] { return &need(tensor, "the tensor").info; });
}

metalloid_error* metalloid_tensor_get_data(const metalloid_tensor* tensor, void** data) {
  return give(data, [&] { return get(tensor).data(); });
}

metalloid_error* metalloid_tensor_buffer(const metalloid_tensor* tensor, metalloid_buffer** buffer) {
  return create(buffer, [&] { return get(tensor).buffer(); });
}

metalloid_error* metalloid_tensor_stream(const metalloid_tensor* tensor, metalloid_stream** stream) {
  return create(stream, [&] { return get(tensor).stream(); });
}

metalloid_error* metalloid_tensor_reshape(const metalloid_tensor* tensor, const int64_t* shape, size_t ndim,
                                          metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).reshape(to_extents(shape, ndim, "the shape")); });
}

metalloid_error* metalloid_tensor_permute(const metalloid_tensor* tensor, const int64_t* axes, size_t ndim,
                                          metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).permute(to_extents(axes, ndim, "the order")); });
}

metalloid_error* metalloid_tensor_slice(const metalloid_tensor* tensor, int64_t axis, int64_t start, int64_t stop,
                                        int64_t step, metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).slice(axis, start, stop, step); });
}

metalloid_error* metalloid_tensor_broadcast_to(const metalloid_tensor* tensor, const int64_t* shape, size_t ndim,
                                               metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).broadcast_to(to_extents(shape, ndim, "the shape")); });
}

metalloid_error* metalloid_tensor_contiguous(const metalloid_tensor* tensor, metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).contiguous(); });
}

metalloid_error* metalloid_tensor_astype(const metalloid_tensor* tensor, metalloid_dtype dtype,
                                         metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).astype(to_dtype(dtype)); });
}

metalloid_error* metalloid_tensor_to(const metalloid_tensor* tensor, const metalloid_stream* stream,
                                     metalloid_tensor** result) {
  return create(result, [&] { return get(tensor).to(get(stream)); });
}

metalloid_error* metalloid_tensor_copy_from(const metalloid_tensor* tensor, const metalloid_tensor* source) {
  return guard([&] { get(tensor).copy_from(need(source, "the source").value); });
}

metalloid_error* metalloid_tensor_read(const metalloid_tensor* tensor, void* to, size_t size) {
  return guard([&] { get(tensor).read(room_of(to, size, "the host's memory")); });
}

metalloid_error* metalloid_tensor_synchronize(const metalloid_tensor* tensor) {
  return guard([&] { get(tensor).synchronize(); });
}

void metalloid_tensor_release(metalloid_tensor* tensor) { delete tensor; }
