#include "support/device_test.h"
#include "support/temporary_folder.h"

#include <gmock/gmock.h>

// Tests on every device have a case for each device present, so this one makes a missing GPU visible.
TEST(Devices, NvidiaCasesRun) {
  try {
    metalloid::Device::open("cuda");
  } catch (const metalloid::DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  EXPECT_THAT(metalloid::test::backends_present(), testing::Contains("cuda"));
}

int main(int argc, char** argv) {
  // Neither the tests nor the programs that they start touch the user's cache or tuning database.
  const metalloid::test::TemporaryFolder cache;
  setenv("METALLOID_CACHE_DIR", cache.path().c_str(), 1);
  setenv("METALLOID_TUNING_DB", "off", 1);
  unsetenv("METALLOID_CACHE_MIB");

  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
