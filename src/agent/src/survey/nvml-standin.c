/* A stand-in for libnvidia-ml.so.1, with four GPUs at 000N:04:00.0. It calls no other library, so that a static
 * program can load it. Without SWITCHED, NVLink joins GPU 0 with 1 and 2 with 3, and each with its CPU, as in an AC922.
 * A handle is a GPU's index plus 1, or 100 and up for a MIG instance of GPU 3. */

enum { SUCCESS = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10, GPU_IS_LOST = 15 };
enum { XID_EVENT = 8 };

typedef unsigned long handle;
typedef struct { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char id[32]; } pci_info;
typedef struct { handle device; unsigned long long type, data; unsigned gpu_instance, compute_instance; } event;

#ifndef INIT_RESULT
#define INIT_RESULT SUCCESS
#endif

static void copy(char *to, const char *from) { while ((*to++ = *from++)) {} }

int nvmlInit_v2(void) { return INIT_RESULT; }
int nvmlShutdown(void) { return SUCCESS; }

int nvmlDeviceGetHandleByPciBusId_v2(const char *address, handle *device) {
  *device = address[3] - '0';
  return *device <= 4 ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetUUID(handle device, char *text, unsigned size) {
  copy(text, device < 100 ? "GPU-?" : "MIG-?");
  text[4] = 'a' + (device < 100 ? device - 1 : device - 100);
  return SUCCESS;
}

int nvmlDeviceGetName(handle device, char *text, unsigned size) { copy(text, "Stand-in V100"); return SUCCESS; }

/* Minor numbers need not follow addresses. */
int nvmlDeviceGetMinorNumber(handle device, unsigned *minor) { *minor = 4 - device; return SUCCESS; }

int nvmlDeviceGetMigMode(handle device, unsigned *current, unsigned *pending) {
  *current = *pending = device == 4;
  return device == 1 ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMaxMigDeviceCount(handle device, unsigned *count) { *count = 7; return SUCCESS; }

int nvmlDeviceGetMigDeviceHandleByIndex(handle device, unsigned index, handle *instance) {
  *instance = 100 + index;
  return index == 0 || index == 2 ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetNvLinkState(handle device, unsigned link, unsigned *active) {
  *active = link == 2 ? 2 /* asleep */ : link < 6;
  return link < 12 ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetNvLinkRemotePciInfo_v2(handle device, unsigned link, pci_info *remote) {
#ifdef SWITCHED
  return NOT_SUPPORTED;
#else
  remote->domain = link < 3 ? ((device - 1) ^ 1) + 1 : 6;
  remote->bus = link < 3 ? 4 : 0;
  return SUCCESS;
#endif
}

/* GPU 0 reports a program's error, GPU 1 that and then a fault of its own, and GPU 2 is lost. */
typedef struct { handle device; unsigned sent; } event_set;
static event_set sets[64];
static unsigned made;

int nvmlEventSetCreate(event_set **set) { *set = &sets[made++ % 64]; (*set)->sent = 0; return SUCCESS; }
int nvmlEventSetFree(event_set *set) { return SUCCESS; }

int nvmlDeviceRegisterEvents(handle device, unsigned long long types, event_set *set) {
  set->device = device;
  return types == XID_EVENT && device != 4 ? SUCCESS : NOT_SUPPORTED;
}

int nvmlEventSetWait_v2(event_set *set, event *next, unsigned milliseconds) {
  if (set->device > 2 || set->sent >= set->device) return TIMEOUT;
  next->device = set->device;
  next->type = XID_EVENT;
  next->data = set->sent++ == 0 ? 31 : 48;
  return SUCCESS;
}

int nvmlDeviceGetPerformanceState(handle device, unsigned *state) {
  *state = 0;
  return device == 3 ? GPU_IS_LOST : SUCCESS;
}

/* GPU 0 is idle and fully busy in turns, and has most in memory when it is idle. GPU 1 is a tenth busy. */
typedef struct { unsigned gpu, memory; } utilization;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } memory_info;
static unsigned samples;

int nvmlDeviceGetUtilizationRates(handle device, utilization *rates) {
  rates->gpu = device == 1 ? samples++ % 2 * 100 : 10;
  return device == 3 ? GPU_IS_LOST : SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(handle device, memory_info *memory) {
  memory->used = (device == 1 && samples % 2 ? 9ULL : 2ULL) << 30;
  return SUCCESS;
}
