// SVD and software float64 from C++. tests/python has the rest.
#include "library_file/fixture.h"

#include <metalloid/ops/linalg.hpp>

#include <cmath>

namespace metalloid::test {
namespace {

using testing::ElementsAre;
using testing::FloatEq;

DEVICE_SUITE(Linalg);

TEST_P(Linalg, SvdGivesFactorsOfTheMatrix) {
  const std::vector<float> elements = {3, 2, 2, 2, 3, -2};
  const Tensor a = Tensor::from_vector(elements, {2, 3}, device());
  const auto [u, s, vh] = ops::svd(a);
  EXPECT_EQ(vh.shape(), (Shape{3, 3}));
  EXPECT_EQ(ops::svd(a, false).vh.shape(), (Shape{2, 3}));
  EXPECT_THAT(ops::svdvals(a).to_vector<float>(), ElementsAre(FloatEq(5), FloatEq(3)));

  const std::vector<float> left = u.to_vector<float>();
  const std::vector<float> values = s.to_vector<float>();
  const std::vector<float> right = vh.to_vector<float>();
  for (std::size_t i = 0; i < elements.size(); ++i) {
    float sum = 0;
    for (std::size_t k = 0; k < 2; ++k) sum += left[(i / 3 * 2) + k] * values[k] * right[(k * 3) + (i % 3)];
    EXPECT_NEAR(sum, elements[i], 2e-6);
  }
}

TEST_P(Linalg, SvdRefusesNan) {
  const Tensor a = Tensor::from_vector(std::vector<float>{1, NAN, 3, 4}, {2, 2}, device());
  EXPECT_THAT([&] { ops::svd(a); }, testing::ThrowsMessage<ArgumentError>(testing::HasSubstr("svd: expected finite")));
}

// Without the macro, the stored text is read as Apple's compiler would read it, and T reaches it.
TEST_P(Linalg, ALibraryFileHoldsSoftwareFloat64) {
  for (const std::string prefix : {"", "#undef __METALLOID__\n"}) {
    const LibraryFolder folder;
    const Source source = folder.source("third.metal", prefix + R"(
      #include <metalloid/float64.h>
      #include "metalloid/float64.h"
      kernel void third(device metalloid::float64* x) { x[0] = 1.0_f64 / T(3); })");
    const Library library = folder.build(device(), {source}, {.defines = {{"T", "int"}}});
    const Buffer out = device().allocate(sizeof(double));
    device().stream().dispatch(Launch(library.pipeline("third")).buffer(0, out).threads({1}));
    EXPECT_THAT(device().stream().read<double>(out), ElementsAre(1.0 / 3));
  }
}

}  // namespace
}  // namespace metalloid::test
