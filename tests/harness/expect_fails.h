#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "ortlite/error.h"

namespace ortlite::testing {

// `call` throws an Error of `kind` whose message contains `text`.
inline void ExpectThrows(const std::function<void()>& call, std::string_view text,
                         ErrorKind kind = ErrorKind::kInvalid) {
  try {
    call();
    ADD_FAILURE() << "no error about " << text;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_NE(std::string_view(error.what()).find(text), std::string::npos) << error.what();
  }
}

}  // namespace ortlite::testing
