#include "server_options.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace web {

void addSeconds(CLI::App& app, const std::string& name, std::chrono::nanoseconds& length,
                const std::string& meaning) {
  using Seconds = std::chrono::duration<double>;
  auto set = [name, &length](double seconds) {
    if (!(seconds >= 0.001 && seconds <= 86'400)) {
      throw CLI::ValidationError(name, "give a number of seconds from 0.001 to 86400");
    }
    length = std::chrono::round<std::chrono::nanoseconds>(Seconds(seconds));
  };
  app.add_option_function<double>(name, set, meaning)
      ->type_name("SECONDS")
      ->default_str((std::ostringstream() << Seconds(length).count()).str());
}

std::optional<ExitStatus> parseWithServerOptions(CLI::App& app, ServerOptions& options, int argc,
                                                 char** argv, const std::function<void()>& check) {
  app.add_option("-l,--listen", options.address, "Where to listen")->type_name("HOST:PORT");
  app.add_option("--max-header", options.limits.headerBytes, "In bytes; then 431")
      ->check(CLI::Range(256, 60'000));
  app.add_option("--max-body", options.limits.bodyBytes, "In bytes; then 413")
      ->check(CLI::Range(1, 1 << 26));
  addSeconds(app, "--idle-timeout", options.limits.idle, "Between requests; then it closes");
  addSeconds(app, "--request-timeout", options.limits.transfer,
             "For a request to arrive; then 408");
  auto* certificate =
      app.add_option("--certificate", options.certificateFile, "Serve HTTPS with this PEM chain")
          ->type_name("PATH");
  auto* key = app.add_option("--key", options.keyFile, "Its private key")->type_name("PATH");
  certificate->needs(key);
  key->needs(certificate);
  for (CLI::Option* option :
       app.get_options([](CLI::Option* each) { return each->get_expected() > 0; })) {
    option->check(
        [](const std::string& value) { return value.empty() ? "its value is empty" : ""; });
  }
  try {
    app.parse(argc, argv);
    check();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? ExitStatus::success : ExitStatus::badInput;
  }
  return std::nullopt;
}

}  // namespace web
