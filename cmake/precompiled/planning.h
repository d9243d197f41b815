// The same headers, for sources of another optimisation level.
#pragma once

#include "standard.h"
