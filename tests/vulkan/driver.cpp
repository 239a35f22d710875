// A Vulkan driver that passes everything on to lavapipe, until it is told to lose the device.

#include <atomic>
#include <cstring>
#include <dlfcn.h>

using Function = void (*)();
using Lookup = Function (*)(void *, const char *);
// Every call that can fail here has at most six arguments, each an integer or a pointer.
using Call = int (*)(void *, void *, void *, void *, void *, void *);

static const int DEVICE_LOST = -4;
static std::atomic<long> calls_left{1L << 60};

static void *lavapipe(const char *name) { return dlsym(dlopen("libvulkan_lvp.so", RTLD_NOW), name); }

static Call wait_idle;

template <int ID, bool SUBMITS> struct Failing {
  static inline Call real;
  static int call(void *a, void *b, void *c, void *d, void *e, void *f) {
    int result = real(a, b, c, d, e, f);
    // A lost device runs nothing, so its caller frees what lavapipe's threads would still be using.
    if (SUBMITS) wait_idle(a, b, c, d, e, f);
    return calls_left.fetch_sub(1) > 0 ? result : DEVICE_LOST;
  }
};

static Lookup device_lookup;
static Function look_up_device(void *device, const char *name);

static Function wrap(const char *name, Function real) {
  if (!real) return real;
  if (!strcmp(name, "vkQueueWaitIdle")) wait_idle = (Call)real;
#define FAILING(NAME, SUBMITS)                  \
  if (!strcmp(name, #NAME)) {                   \
    using Wrapper = Failing<__LINE__, SUBMITS>; \
    Wrapper::real = (Call)real;                 \
    return (Function)Wrapper::call;             \
  }
  FAILING(vkQueueSubmit, true)
  FAILING(vkQueueWaitIdle, false)
  FAILING(vkDeviceWaitIdle, false)
  FAILING(vkGetFenceStatus, false)
  FAILING(vkWaitForFences, false)
  FAILING(vkGetSemaphoreCounterValue, false)
  FAILING(vkGetSemaphoreCounterValueKHR, false)
  FAILING(vkWaitSemaphores, false)
  FAILING(vkWaitSemaphoresKHR, false)
  if (!strcmp(name, "vkGetDeviceProcAddr")) {
    device_lookup = (Lookup)real;
    return (Function)look_up_device;
  }
  return real;
}

static Function look_up_device(void *device, const char *name) { return wrap(name, device_lookup(device, name)); }

extern "C" {

// After so many more of the calls above, all of them report the loss.
void lose_device_after(long calls) { calls_left = calls; }

int vk_icdNegotiateLoaderICDInterfaceVersion(unsigned *version) {
  auto real = (int (*)(unsigned *))lavapipe(__func__);
  return real(version);
}

Function vk_icdGetInstanceProcAddr(void *instance, const char *name) {
  return wrap(name, ((Lookup)lavapipe(__func__))(instance, name));
}

Function vk_icdGetPhysicalDeviceProcAddr(void *instance, const char *name) {
  return ((Lookup)lavapipe(__func__))(instance, name);
}
}
