package stipend.client

import io.grpc.Status
import stipend.v1.ErrorReason
import stipend.v1.TurnFailed
import java.time.Instant
import java.time.OffsetDateTime
import kotlin.time.Duration

/** Why a call failed. A coroutine's cancellation is never one of these. */
public sealed class StipendException(override val message: String, cause: Throwable? = null) : Exception(message, cause)

/** The service said no, or the provider failed. The [message] is a sentence that can be shown. */
public class Refusal(
    /** The reason as it was sent, such as `NOT_AGREED`. Empty for a status without one. */
    public val rawReason: String,
    /** What to go by where the [reason] is not known. */
    public val code: Status.Code,
    message: String,
    public val metadata: Map<String, String> = emptyMap(),
    /** How long to wait before asking again, where the service named it. */
    public val retryAfter: Duration? = null,
    cause: Throwable? = null,
) : StipendException(message, cause) {
    /** `UNRECOGNIZED` for a reason that is newer than this library, and `ERROR_REASON_UNSPECIFIED` without one. */
    public val reason: ErrorReason =
        ErrorReason.entries.find { it.name == "ERROR_REASON_" + rawReason.ifEmpty { "UNSPECIFIED" } } ?: ErrorReason.UNRECOGNIZED

    /** The limit that was met, such as `daily_cost_micros`. */
    public val limit: String? get() = metadata["limit"]

    /** Whose budget ran out: `person`, `group`, `plan` or `instance`. */
    public val scope: String? get() = metadata["scope"]

    /** When that budget starts afresh. */
    public val resetsAt: Instant? get() = metadata["resets_at"]?.let { runCatching { OffsetDateTime.parse(it).toInstant() }.getOrNull() }
}

/** The service could not be reached, or the connection broke or fell silent. */
public class ConnectionLost(
    message: String,
    /** Set where the question had started, and so is charged. */
    public val questionId: String? = null,
    cause: Throwable? = null,
) : StipendException(message, cause)

/** The model still called the app's tools in the last of a [Chat]'s rounds. Those calls were not run. */
public class ToolLimit(public val rounds: Int) : StipendException("The model still called tools after $rounds rounds.")

/** A stored turn's failure as a [Refusal]. Events have no status, so its code is `UNKNOWN`. */
public fun TurnFailed.toRefusal(): Refusal =
    Refusal(reason, Status.Code.UNKNOWN, message, metadataMap, if (hasRetryAfter()) retryAfter.toKotlin() else null)
