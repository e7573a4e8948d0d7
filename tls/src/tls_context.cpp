#include "tls_context.hpp"

#include <openssl/err.h>

#include "tls_error.hpp"

namespace weft {
namespace {

using State = TlsContext::State;

void require(long result, const std::string& what) {
  if (result != 1) throw std::system_error(detail::takeOpenSslError(), "weft: " + what);
}

std::string quoted(const std::string& path) { return '"' + path + '"'; }

std::shared_ptr<State> makeState(const SSL_METHOD* method,
                                 const std::vector<std::string>& protocols) {
  auto state = std::make_shared<State>();
  for (const std::string& protocol : protocols) {
    if (protocol.empty() || protocol.size() > UINT8_MAX) {
      throw std::invalid_argument("weft: the name of an ALPN protocol has 1 to 255 bytes");
    }
    state->protocols.push_back(static_cast<unsigned char>(protocol.size()));
    state->protocols.insert(state->protocols.end(), protocol.begin(), protocol.end());
  }
  ERR_clear_error();
  state->context.reset(SSL_CTX_new(method));
  SSL_CTX* context = state->context.get();
  require(context != nullptr, "set up TLS");
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
    require(SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION), "set up TLS");
  }
  // With renegotiation, a write might have to read.
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
  // OpenSSL would ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  return state;
}

void useIdentity(SSL_CTX* context, const std::string& certificateFile, const std::string& keyFile) {
  require(SSL_CTX_use_certificate_chain_file(context, certificateFile.c_str()),
          "load the certificate " + quoted(certificateFile));
  require(
      SSL_CTX_use_PrivateKey_file(context, keyFile.c_str(), SSL_FILETYPE_PEM) == 1 &&
          SSL_CTX_check_private_key(context) == 1,
      "load " + quoted(keyFile) + " as the key, with no passphrase, of " + quoted(certificateFile));
}

void trust(SSL_CTX* context, const std::string& caFile) {
  require(SSL_CTX_load_verify_file(context, caFile.c_str()),
          "load the authorities in " + quoted(caFile));
}

int chooseProtocol(SSL* /*session*/, const unsigned char** chosen, unsigned char* length,
                   const unsigned char* offered, unsigned offeredSize, void* state) {
  const auto& own = static_cast<const State*>(state)->protocols;
  const int found = SSL_select_next_proto(const_cast<unsigned char**>(chosen), length, own.data(),
                                          static_cast<unsigned>(own.size()), offered, offeredSize);
  return found == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

std::shared_ptr<State> stateFor(const TlsClientOptions& options) {
  auto state = makeState(TLS_client_method(), options.protocols);
  SSL_CTX* context = state->context.get();
  if (!options.caFile.empty()) {
    trust(context, options.caFile);
  } else if (options.verifyServer) {
    require(SSL_CTX_set_default_verify_paths(context), "load the system's authorities");
  }
  SSL_CTX_set_verify(context, options.verifyServer ? SSL_VERIFY_PEER : SSL_VERIFY_NONE, nullptr);
  if (!options.certificateFile.empty() || !options.keyFile.empty()) {
    useIdentity(context, options.certificateFile, options.keyFile);
  }
  require(SSL_CTX_set_alpn_protos(context, state->protocols.data(),
                                  static_cast<unsigned>(state->protocols.size())) == 0,
          "set the ALPN protocols");
  return state;
}

std::shared_ptr<State> stateFor(const TlsServerOptions& options) {
  auto state = makeState(TLS_server_method(), options.protocols);
  SSL_CTX* context = state->context.get();
  useIdentity(context, options.certificateFile, options.keyFile);
  if (!options.clientCaFile.empty()) {
    trust(context, options.clientCaFile);
    SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(options.clientCaFile.c_str()));
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
    // Without one, a client that resumes a session would be refused.
    constexpr std::array<unsigned char, 4> id{'w', 'e', 'f', 't'};
    SSL_CTX_set_session_id_context(context, id.data(), id.size());
  }
  if (!state->protocols.empty()) SSL_CTX_set_alpn_select_cb(context, chooseProtocol, state.get());
  return state;
}

}  // namespace

ssl_ctx_st* TlsContext::nativeHandle() const noexcept { return state_->context.get(); }

TlsClientContext::TlsClientContext(const TlsClientOptions& options)
    : TlsContext(stateFor(options)) {}

TlsServerContext::TlsServerContext(const TlsServerOptions& options)
    : TlsContext(stateFor(options)) {}

}  // namespace weft
