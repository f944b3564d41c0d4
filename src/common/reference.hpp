#pragma once

#include "common/input_name.hpp"
