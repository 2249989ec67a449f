// What the command asks of the file system beyond reading and writing: links, identities, permissions and attributes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace ortlite::cli {

// The absolute path, free of links, at which a write to `path` would land. Neither the file nor its folders need exist.
std::string Destination(const std::string& path);

// Device and inode, which all names of one file share. Nothing if there is no such file.
using FileIdentity = std::pair<uint64_t, uint64_t>;
std::optional<FileIdentity> IdentityOf(const std::string& path);

// Gives an open file the mode and the access control list of the file at `original`, and its owner and group as far as
// this process may.
void CopyPermissions(const std::string& original, int descriptor);

// Extended attributes, which not every file system has. The value is short.
std::optional<std::string> ReadAttribute(const std::string& path, const char* name);
bool WriteAttribute(const std::string& path, const char* name, const std::string& value);

}  // namespace ortlite::cli
