"""A Vulkan driver that is lavapipe with one fault, chosen by $FAULT."""

import json
import subprocess
from pathlib import Path

SOURCE = r"""
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *(*Lookup)(void *, const char *);
typedef struct { uint64_t from, to, size; } Region;
static Lookup device_lookup;
static void (*real_copy)(void *, void *, void *, uint32_t, const Region *);

static int fault(const char *name) { return getenv("FAULT") && !strcmp(getenv("FAULT"), name); }
static void *real(const char *name) { return dlsym(dlopen(LAVAPIPE, RTLD_NOW), name); }

static void crash(void) { raise(SIGSEGV); }
static void hang(void) { pause(); }
static int lost(void) { return -4; }
static int full(void) { return -2; }
static int stopped_clock(void *d, void *p, uint32_t f, uint32_t c, size_t size, void *data) {
    memset(data, 0, size);
    return 0;
}
static void short_copy(void *commands, void *from, void *to, uint32_t count, const Region *regions) {
    Region region = {regions->from, regions->to, regions->size - 4};
    real_copy(commands, from, to, 1, &region);
}
static void (*real_push)(void *, void *, uint32_t, uint32_t, uint32_t, const uint32_t *);
static void short_shader(void *commands, void *layout, uint32_t stage, uint32_t at, uint32_t size, uint32_t *job) {
    real_push(commands, layout, stage, at, size, (uint32_t[]){job[0] - 1, job[1]});
}
static int (*real_allocate)(void *, const uint64_t *, void *, void *);
static int small_heap(void *device, const uint64_t *info, void *allocator, void *memory) {
    return info[2] > 8 << 20 ? full() : real_allocate(device, info, allocator, memory);
}

static void *device_function(void *device, const char *name) {
    void *function = device_lookup(device, name);
    if (!strcmp(name, "vkCmdDispatch")) {
        if (fault("crash")) return crash;
        if (fault("hang")) return hang;
    }
    if (!strcmp(name, "vkCmdPushConstants") && fault("short shader")) return real_push = function, short_shader;
    if (!strcmp(name, "vkQueueSubmit") && fault("lost")) return lost;
    if (!strcmp(name, "vkGetQueryPoolResults") && fault("stopped clock")) return stopped_clock;
    if (!strcmp(name, "vkCmdCopyBuffer") && fault("short copy")) return real_copy = function, short_copy;
    if (!strcmp(name, "vkAllocateMemory") && fault("small heap")) return real_allocate = function, small_heap;
    if (!strcmp(name, "vkAllocateMemory") && fault("full")) return full;
    return function;
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
    void *function = ((Lookup)real("vk_icdGetInstanceProcAddr"))(instance, name);
    if (!strcmp(name, "vkEnumeratePhysicalDevices") && fault("crash at once")) return crash;
    if (!strcmp(name, "vkGetDeviceProcAddr") && function) return device_lookup = function, device_function;
    return function;
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
    if (*version > 5) *version = 5;
    return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}
"""


def build_faulty_driver(folder):
    """The variables that make it the only driver."""
    manifest = json.loads(min(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")).read_text())
    lavapipe, library = manifest["ICD"]["library_path"], folder / "faulty.so"
    command = ["cc", "-w", "-shared", "-fPIC", f'-DLAVAPIPE="{lavapipe}"', "-x", "c", "-", "-o", library, "-ldl"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    manifest["ICD"]["library_path"] = str(library)
    (folder / "faulty.json").write_text(json.dumps(manifest))
    return dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(folder / "faulty.json"))
