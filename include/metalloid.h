// Lets `#include <metalloid.h>` find the C API.
#pragma once

#include <metalloid/metalloid.h>
