#pragma once

#include <weft/http/response.hpp>

namespace weft::detail {

/// Returns `answer()`, or the response for the `http::Refusal` that it throws.
template <class Answer>
http::Response answerOrRefuse(Answer answer) try {
  return answer();
} catch (const http::Refusal& refusal) {
  return http::failure(refusal.status(), refusal.what());
}

}  // namespace weft::detail
