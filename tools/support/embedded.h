// Files of this folder that the build turns into strings.
#pragma once

#include <string_view>

namespace ortlite::cli {

extern const std::string_view kPeerScript;  // peer/onnxruntime_peer.py
extern const std::string_view kPageMarkup;  // inspect/page.html
extern const std::string_view kPageStyle;   // inspect/page.css
extern const std::string_view kPageScript;  // inspect/page.js

}  // namespace ortlite::cli
