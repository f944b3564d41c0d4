// Marks a function that CPU and GPU code share.
#pragma once

#ifdef __CUDACC__
#define RINGSUM_HOST_DEVICE __host__ __device__
#else
#define RINGSUM_HOST_DEVICE
#endif
