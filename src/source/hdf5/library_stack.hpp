#pragma once

#include "hdf5/samples.hpp"
