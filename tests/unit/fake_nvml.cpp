// Stands in for NVIDIA's management library, with one card that counts its energy and one too old.
#include <unistd.h>

#include <atomic>
#include <cstring>

namespace {

constexpr int not_supported = 3;
constexpr int not_found = 6;
char new_card, old_card;

}  // namespace

extern "C" {

std::atomic<unsigned long long> fake_millijoules = 0;
std::atomic<bool> fake_start_hangs = false;

int nvmlInit_v2() {
  while (fake_start_hangs) usleep(1000);
  return 0;
}

const char* nvmlErrorString(int status) {
  return status == not_supported ? "Not Supported" : "Not Found";
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** card) {
  *card = std::strcmp(address, "0000:3b:00.0") == 0   ? &new_card
          : std::strcmp(address, "0000:5e:00.0") == 0 ? &old_card
                                                      : nullptr;
  return *card != nullptr ? 0 : not_found;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, void** card) {
  *card =
      std::strcmp(uuid, "GPU-1a") == 0 || std::strcmp(uuid, "MIG-2b") == 0 ? &new_card : nullptr;
  return *card != nullptr ? 0 : not_found;
}

int nvmlDeviceGetTotalEnergyConsumption(void* card, unsigned long long* millijoules) {
  *millijoules = fake_millijoules;
  return card == &new_card ? 0 : not_supported;
}
}
