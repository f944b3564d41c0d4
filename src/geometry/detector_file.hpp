#pragma once

#include "geometry/detector.hpp"
