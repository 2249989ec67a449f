// How --resume knows what is done: each file that a run over many inputs writes is stamped with a digest of all that it
// was made from.
#pragma once

#include <string>
#include <vector>

#include "tools/arguments.h"
#include "tools/inputs/sources.h"
#include "tools/outputs/targets.h"

namespace ortlite::cli {

// A digest of what all runs of a command share: the release, the contents of the model's files and of the plug-ins, and
// the flags that bear on results.
std::string CommandDigest(const Arguments& arguments, const ModelProperties& properties);

// That, and the contents of one run's inputs. Take it before reading them, so that a change meanwhile shows later.
std::string RunDigest(const std::string& command_digest, const std::vector<InputWord>& words);

// A stamp is an extended attribute of its file, or a hidden file beside it on file systems that have none.
void Stamp(const Targets& targets, const std::string& run_digest);
bool AreStamped(const Targets& targets, const std::string& run_digest);

}  // namespace ortlite::cli
