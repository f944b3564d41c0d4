// FrameStatus is part of the public interface.
#pragma once

#include "ringsum/types.hpp"
