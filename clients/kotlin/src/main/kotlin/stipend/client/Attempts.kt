package stipend.client

import io.grpc.Metadata
import kotlinx.coroutines.delay
import stipend.v1.ErrorReason
import java.security.cert.CertificateException
import javax.net.ssl.SSLPeerUnverifiedException
import kotlin.math.pow
import kotlin.random.Random
import kotlin.time.Duration.Companion.seconds

private val authorizationKey = Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER)
private val longestPause = 30.seconds

/** The refusals that pass by themselves. */
private val transientReasons = setOf(
    ErrorReason.ERROR_REASON_TOO_MANY_AT_ONCE,
    ErrorReason.ERROR_REASON_PROVIDER_BUSY,
    ErrorReason.ERROR_REASON_STORE_UNAVAILABLE,
    ErrorReason.ERROR_REASON_ISSUER_UNAVAILABLE,
    ErrorReason.ERROR_REASON_REPLICA_BUSY,
    ErrorReason.ERROR_REASON_SHUTTING_DOWN,
)

/** The attempts of one call: the token that each bears, and whether and when another follows. */
internal class Attempts(private val token: suspend (refresh: Boolean) -> String, private val retries: Int) {
    private var failures = 0
    private var refreshed = false
    private var stale = false

    suspend fun headers(): Metadata {
        val bearer = token(stale).trim()
        // gRPC would drop the header, and log the token.
        require(bearer.all { it in ' '..'~' }) { "The token has a line break, or a character outside ASCII." }
        stale = false
        return Metadata().apply { put(authorizationKey, "Bearer $bearer") }
    }

    /** Waits until the next attempt is due, or returns false at once if there is to be none. */
    suspend fun awaitRetry(error: Throwable): Boolean {
        val refusal = error as? Refusal
        if (refusal?.reason == ErrorReason.ERROR_REASON_INVALID_TOKEN) {
            stale = !refreshed
            refreshed = true
            return stale
        }
        if (error.causes().any { it is CertificateException || it is SSLPeerUnverifiedException }) return false
        if (failures >= retries || (error !is ConnectionLost && refusal?.reason !in transientReasons)) return false
        val pause = refusal?.retryAfter ?: minOf(2.0.pow(failures).seconds, longestPause)
        if (pause > longestPause) return false
        failures++
        delay(minOf(pause * Random.nextDouble(1.0, 1.25), longestPause))
        return true
    }

    /** Starts the count again, for a stream that may outlive many connections and tokens. */
    fun reset() {
        failures = 0
        refreshed = false
    }
}
