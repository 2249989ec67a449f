// libFuzzer's time limits count the wall clock, which a busy or suspended machine makes meaningless. These count the
// processor time of the process.
#pragma once

namespace ortlite::fuzz {

double ProcessorSeconds();

// Aborts, which makes libFuzzer save the input, unless it is called again within ten seconds.
void RestartHangTimer();

// Exits once $ORTLITE_FUZZ_SECONDS are used. Only a mutator may call it: libFuzzer takes an exit of the target as a
// finding.
void ExitWhenTimeIsUp();

}  // namespace ortlite::fuzz
