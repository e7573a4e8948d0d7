// The routes of peers/http_server.go, on weft-http with its default limits.

#include <weft/http.hpp>

int main() {
  namespace http = weft::http;
  http::Router routes;
  routes.addProbes();
  routes.get("/items/{id}", [](http::Request& request) {
    return http::json("{\"id\":" + std::to_string(std::stol(request.param("id"))) +
                      R"(,"name":"bolt","quantity":3})");
  });
  routes.post("/echo", [](http::Request& request) { return http::json(request.body()); });
  routes.get("/large",
             [large = std::string(64 << 10, 'x')](http::Request&) { return http::text(large); });
  http::serve(routes, {.address = "127.0.0.1:0"});
}
