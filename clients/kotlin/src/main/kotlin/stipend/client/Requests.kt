package stipend.client

import com.google.protobuf.duration
import stipend.v1.AskRequest
import stipend.v1.CreateConversationRequest
import stipend.v1.EmbedRequest
import stipend.v1.SendTurnRequest
import stipend.v1.TranscribeRequest
import stipend.v1.copy
import java.util.UUID
import kotlin.time.Duration
import kotlin.time.Duration.Companion.nanoseconds
import kotlin.time.Duration.Companion.seconds
import com.google.protobuf.Duration as ProtoDuration

/** A request that is safe to repeat, and how long the service may keep it waiting for the budget. */
internal class Prepared<out T>(val request: T, val wait: Duration = Duration.ZERO)

/** Sets the `request_id` and the `wait` of a request that has those fields, unless the app did. */
internal fun <T> prepare(request: T, defaultWait: Duration): Prepared<T> {
    val id = UUID.randomUUID().toString()
    val default = defaultWait.toProto()
    val prepared = when (request) {
        is AskRequest -> request.copy {
            if (requestId.isEmpty()) requestId = id
            if (!hasWait()) wait = default
        }.let { Prepared(it, it.wait.toKotlin()) }

        is EmbedRequest -> request.copy {
            if (requestId.isEmpty()) requestId = id
            if (!hasWait()) wait = default
        }.let { Prepared(it, it.wait.toKotlin()) }

        is TranscribeRequest -> request.copy {
            if (requestId.isEmpty()) requestId = id
            if (!hasWait()) wait = default
        }.let { Prepared(it, it.wait.toKotlin()) }

        is SendTurnRequest -> request.copy {
            if (requestId.isEmpty()) requestId = id
            if (!hasWait()) wait = default
        }.let { Prepared(it, it.wait.toKotlin()) }

        is CreateConversationRequest -> Prepared(request.copy { if (requestId.isEmpty()) requestId = id })

        else -> Prepared(request)
    }
    @Suppress("UNCHECKED_CAST") // Each copy has its original's type.
    return prepared as Prepared<T>
}

internal fun ProtoDuration.toKotlin(): Duration = seconds.seconds + nanos.nanoseconds

private fun Duration.toProto(): ProtoDuration = toComponents { whole, fraction ->
    duration {
        seconds = whole
        nanos = fraction
    }
}
