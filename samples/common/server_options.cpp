#include "server_options.hpp"

#include "command_line.hpp"

namespace samples {

weft::http::ServerOptions serverDefaults(std::string address, std::uint64_t maxBody) {
  constexpr auto forever = std::chrono::nanoseconds::max();
  return {.address = std::move(address),
          .limits = {.maxBody = maxBody, .handlerTimeout = forever},
          .stopTimeout = forever};
}

std::optional<ExitStatus> parseWithServerOptions(CLI::App& app, weft::http::ServerOptions& options,
                                                 int argc, char** argv,
                                                 const std::function<void()>& check) {
  weft::http::Limits& limits = options.limits;
  app.add_option("-l,--listen", options.address, "Where to listen")->type_name("HOST:PORT");
  app.add_option("--max-header", limits.maxHeader, "In bytes; then 431")
      ->check(CLI::Range(256, 60'000));
  app.add_option("--max-body", limits.maxBody, "In bytes; then 413")->check(CLI::Range(1, 1 << 26));
  addDuration(app, "--idle-timeout", limits.idleTimeout, "Between requests; then it closes");
  addDuration(app, "--request-timeout", limits.transferTimeout,
              "For a request to arrive; then 408");
  weft::TlsServerOptions tls;
  auto* certificate =
      addInputFile(app, "--certificate", tls.certificateFile, "Serve HTTPS with this PEM chain");
  auto* key = addInputFile(app, "--key", tls.keyFile, "Its private key");
  certificate->needs(key);
  key->needs(certificate);
  for (CLI::Option* option :
       app.get_options([](CLI::Option* each) { return each->get_expected() > 0; })) {
    option->check(
        [](const std::string& value) { return value.empty() ? "its value is empty" : ""; });
  }
  try {
    app.parse(argc, argv);
    requireOneReaderOfInput(app);
    check();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::badInput;
  }
  if (!tls.certificateFile.empty()) options.tls = std::move(tls);
  return std::nullopt;
}

}  // namespace samples
