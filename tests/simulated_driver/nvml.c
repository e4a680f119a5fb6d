/* A simulated NVML, with the functions that the agent calls. It reads its cards from the file beside it, LIBRARY.cards.
 * It blocks while LIBRARY.blocked exists, has no driver while LIBRARY.unloaded does, and lacks newer functions while LIBRARY.old does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, FUNCTION_NOT_FOUND = 13, GPU_IS_LOST = 15, RESET_REQUIRED = 16, MAX_CARDS = 16 };
typedef unsigned long long big;
typedef struct {
  char uuid[64], bus[32];
  unsigned use, memory_use, milliwatts, celsius, pending, failed, lost;
  long long errors; /* Below 0, the card is like a GeForce and knows nothing of errors. */
  big used, slowdowns;
} card;
static card cards[MAX_CARDS];

static const char *beside(const char *suffix) {
  static char path[4096];
  Dl_info self;
  dladdr((void *)beside, &self);
  snprintf(path, sizeof path, "%s.%s", self.dli_fname, suffix);
  return path;
}

int nvmlInitWithFlags(unsigned flags) { return access(beside("unloaded"), F_OK) ? SUCCESS : DRIVER_NOT_LOADED; }
const char *nvmlErrorString(int code) { return "Simulated error"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
  while (!access(beside("blocked"), F_OK)) usleep(50000);
  FILE *file = fopen(beside("cards"), "r");
  if (!file || nvmlInitWithFlags(0)) return DRIVER_NOT_LOADED;
  card *c = cards;
  while (c < cards + MAX_CARDS && fscanf(file, "%63s %31s %u %u %u %u %u %u %u %lld %llu %llu", c->uuid, c->bus, &c->use,
         &c->memory_use, &c->milliwatts, &c->celsius, &c->pending, &c->failed, &c->lost, &c->errors, &c->used, &c->slowdowns) == 12)
    c++;
  *count = c - cards;
  return fclose(file);
}

#define ANSWER(statement) { if (c->lost) return c->lost == 1 ? GPU_IS_LOST : RESET_REQUIRED; statement; return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, card **out) { card *c = cards + index; ANSWER(*out = c) }
int nvmlDeviceGetUUID(card *c, char *out, unsigned size) ANSWER(snprintf(out, size, "%s", c->uuid))
int nvmlDeviceGetName(card *c, char *out, unsigned size) ANSWER(snprintf(out, size, "Simulated GPU"))
/* The address follows an older one of 16 bytes, and five numbers. */
int nvmlDeviceGetPciInfo_v3(card *c, char *out) ANSWER(strcpy(out + 16 + 5 * sizeof(unsigned), c->bus))
int nvmlDeviceGetEnforcedPowerLimit(card *c, unsigned *out) ANSWER(*out = 400000)
int nvmlDeviceGetPowerUsage(card *c, unsigned *out) ANSWER(*out = c->milliwatts)
int nvmlDeviceGetTemperature(card *c, unsigned sensor, unsigned *out) ANSWER(*out = c->celsius)
int nvmlDeviceGetUtilizationRates(card *c, unsigned *out) ANSWER(out[0] = c->use; out[1] = c->memory_use)
/* An H100's driver reserves this much. Only the second form tells it apart from what is used. */
static const big TOTAL = 80ULL << 30, RESERVED = 480 << 20;
int nvmlDeviceGetMemoryInfo(card *c, big *out) ANSWER(out[0] = TOTAL; out[2] = RESERVED + c->used; out[1] = TOTAL - out[2])
int nvmlDeviceGetMemoryInfo_v2(card *c, big *out) ANSWER(if (!access(beside("old"), F_OK)) return FUNCTION_NOT_FOUND;
  out[1] = TOTAL; out[2] = RESERVED; out[3] = TOTAL - RESERVED - c->used; out[4] = c->used)
int nvmlDeviceGetCurrentClocksThrottleReasons(card *c, big *out) ANSWER(*out = c->slowdowns)
int nvmlDeviceGetTotalEccErrors(card *c, unsigned kind, unsigned counter, big *out)
  ANSWER(if (c->errors < 0) return NOT_SUPPORTED; *out = c->errors)
int nvmlDeviceGetRemappedRows(card *c, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed)
  ANSWER(if (c->errors < 0) return NOT_SUPPORTED; *corrected = *uncorrected = 0; *pending = c->pending; *failed = c->failed)
