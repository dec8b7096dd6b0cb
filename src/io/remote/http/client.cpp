#include "io/remote/http/client.h"

#include <algorithm>

#include "base/environment.h"
#include "base/text.h"
#include "io/remote/http/libcurl.h"
#include "runtime/cancellation.h"

namespace stfs::http {
namespace {

constexpr int most_attempts = 5;
constexpr int most_redirects = 20;
constexpr Seconds usual_timeout(10);

Seconds longest_silence() {
  const double seconds = std::strtod(environment("HF_HUB_DOWNLOAD_TIMEOUT").c_str(), nullptr);
  return seconds > 0 ? Seconds(std::min(seconds, 3600.0)) : usual_timeout;
}

std::string_view between(std::string_view text, std::string_view before, std::string_view ends) {
  const size_t start = text.find(before);
  if (start == text.npos) return {};
  text.remove_prefix(start + before.size());
  return text.substr(0, text.find_first_of(ends));
}

// The Hub's replies all have RateLimit: "resolvers";r=REQUESTS_LEFT;t=SECONDS. The time is a wait
// only if the request was refused because none are left.
std::optional<uint64_t> seconds_until_limit_ends(const Reply& reply) {
  if (reply.status != 429) return std::nullopt;
  std::string limits = reply.header("ratelimit");
  std::erase(limits, ' ');
  std::optional<uint64_t> longest;
  for (const std::string_view limit : split(limits, ',')) {
    if (between(limit, ";r=", ";") == "0")
      longest = std::max(longest, parse_size(between(limit, ";t=", ";")));
  }
  return longest;
}

// Retry-After holds seconds or a date.
Seconds wait_asked_by(const Reply& reply) {
  const std::string after = reply.header("retry-after");
  std::optional<uint64_t> seconds = seconds_until_limit_ends(reply);
  if (!seconds) seconds = parse_size(after);
  if (seconds) return Seconds(*seconds);
  return Seconds(std::max<time_t>(curl().getdate(after.c_str(), nullptr) - time(nullptr), 0));
}

bool denies_access(const Reply& reply) {
  return reply.status == 401 || reply.status == 403 ||
         is_one_of(reply.header("x-error-code"), {"RepoNotFound", "GatedRepo"});
}

// The server's own reason. It may repeat the request in an encoding that `Secrets` does not know,
// so long words and parts of addresses are dropped.
std::string reason_in(const Reply& reply) {
  std::string text = reply.header("x-error-message");
  if (text.empty()) text = between(reply.error_text, "<Message>", "<");
  if (text.empty() && reply.error_text.find('<') == text.npos)
    text = reply.error_text.substr(0, reply.error_text.find('\n'));
  std::string reason;
  for (const std::string_view word : split(trim(text), ' ')) {
    const bool may_be_secret = word.size() > 60 || word.find_first_of("=@") != word.npos;
    if (reason.size() < 200)
      reason.append(reason.empty() ? "" : " ").append(may_be_secret ? "..." : word);
  }
  return fmt::format("HTTP {}{}{}", reply.status, reason.empty() ? "" : ": ", reason);
}

}  // namespace

bool Credentials::are_for(const Url& url) const {
  return !origin.empty() && is_one_of(url.origin, {origin, "https://huggingface.co"});
}

void Client::persist(const std::string& subject, FunctionRef<void(Attempt&)> work) {
  // A first silence is more often a dead connection than a slow server, so it is cut short.
  const Seconds longest = longest_silence();
  const Seconds first = std::min(longest, usual_timeout);
  for (int failures = 0;;) {
    const double growth = 1 << failures;
    Attempt attempt{std::min(longest, first * growth)};
    const auto give_up = [&](const Error& error) {
      throw Unavailable(error.code(), fmt::format("cannot read {}: {}", subject,
                                                  attempt.secrets.hidden_in(error.what())));
    };
    Seconds wait{};
    try {
      return work(attempt);
    } catch (const Transient& error) {
      failures = attempt.has_made_progress ? 0 : failures + 1;
      if (failures == most_attempts || error.wait() > usual_timeout) give_up(error);
      wait = error.wait() + first / 50 * growth;
    } catch (const Error& error) {
      give_up(error);
    }
    Cancellation::sleep(std::chrono::ceil<std::chrono::milliseconds>(wait));
  }
}

std::string Client::token_for(const Url& url) const {
  return credentials_.are_for(url) ? credentials_.token() : "";
}

// The Hub refuses an expired token even for a public model, so the request is also tried without.
// If both fail, the reply to the token is returned, since that is the one that explains.
Reply Client::send_one_hop(const Request& request, Attempt& attempt, Receiver receive) {
  const auto send_as = [&](const Request& sent) {
    return connections_.send(sent, attempt.timeout, receive);
  };
  attempt.secrets.add_those_of(request.url);
  const std::string token = token_for(request.url);
  if (token.empty()) return send_as(request);
  attempt.secrets.add(token);
  Request with_token = request;
  with_token.headers.push_back("Authorization: Bearer " + token);

  std::unique_lock lock(mutex_);
  const bool was_rejected = token == rejected_token_;
  lock.unlock();
  if (was_rejected) {
    Reply anonymous = send_as(request);
    return denies_access(anonymous) ? send_as(with_token) : std::move(anonymous);
  }
  Reply reply = send_as(with_token);
  if (reply.status != 401) return reply;
  Reply anonymous = send_as(request);
  if (denies_access(anonymous)) return reply;
  lock.lock();
  rejected_token_ = token;
  return anonymous;
}

Reply Client::send(Request request, Attempt& attempt, Receiver receive,
                   FunctionRef<bool(const Reply&, const Url&)> follows) {
  request.headers.emplace_back("Accept-Encoding: identity");
  for (int redirects = 0; redirects <= most_redirects; ++redirects) {
    Reply reply = send_one_hop(request, attempt, receive);
    if (!reply.is_redirect()) return reply;
    request.url = target_of(reply);
    if (!follows(reply, request.url)) return reply;
  }
  fail(EIO, "the server redirects over {} times", most_redirects);
}

std::string Client::advice_on_access(const Url& url) const {
  if (credentials_.token && credentials_.token().empty())
    return "set HF_TOKEN or run 'hf auth login' (sudo drops both; try sudo -E)";
  if (credentials_.are_for(url)) return "use a token that may read it";
  return fmt::format("set HF_ENDPOINT to {} if that server should get your token", url.origin);
}

void Client::refuse(const Reply& reply) const {
  const std::string token = token_for(reply.url);
  const std::string reason = reason_in(reply);
  const std::string code = reply.header("x-error-code");
  const bool is_hub = credentials_.are_for(reply.url);
  const std::string log_in = advice_on_access(reply.url);
  if (reply.status == 429) {
    const Seconds wait = wait_asked_by(reply);
    throw Transient(
        fmt::format("the server's rate limit is reached ({}); try again {}{}", reason,
                    wait.count() > 0 ? fmt::format("in {:.0f} s", wait.count()) : "later",
                    is_hub && token.empty() ? ", or set HF_TOKEN for a higher limit" : ""),
        wait);
  }
  if (reply.status == 408 || reply.status >= 500)
    throw Transient(fmt::format("the server is failing ({}); try again later", reason),
                    wait_asked_by(reply));
  if (!token.empty() && reply.status == 401)
    fail(EACCES,
         "the Hub rejects the token ({}), and without one the model is private, gated or not "
         "found; correct HF_TOKEN, or run 'hf auth login'",
         reason);
  if (code == "GatedRepo")
    fail(EACCES, "the model is gated ({}); accept its terms on its page in a browser, and {}",
         reason, log_in);
  if (code == "RevisionNotFound")
    fail(ENOENT, "that revision is not found ({}); check the part after @", reason);
  if (code == "RepoNotFound" || (is_hub && reply.status == 401))
    fail(ENOENT, "the model is not found, or is private ({}); check its name, or {}", reason,
         log_in);
  if (reply.status == 404 || reply.status == 410)
    fail(ENOENT, "it is not found ({}); check the address", reason);
  if (reply.status == 401 || reply.status == 403)
    fail(EACCES,
         "access is denied ({}); check your credentials, and whether the address has expired",
         reason);
  fail(EIO, "the server gives an unexpected reply ({})", reason);
}

Url target_of(const Reply& redirect) {
  const std::optional<Url> target = redirect.url.follow(redirect.header("location"));
  if (!target)
    fail(EIO, "{} redirects to an address that is not HTTP or HTTPS", redirect.url.origin);
  if (redirect.url.is_secure() && !target->is_secure())
    fail(EIO, "{} redirects from HTTPS to plain HTTP, which is not followed", redirect.url.origin);
  return *target;
}

}  // namespace stfs::http
