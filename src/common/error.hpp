// InputError, RunError and FrameError are part of the public interface.
#pragma once

#include "ringsum/error.hpp"
