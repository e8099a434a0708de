package stipend.client

import com.google.protobuf.InvalidProtocolBufferException
import com.google.protobuf.Parser
import io.grpc.Metadata
import io.grpc.Status.Code
import io.grpc.StatusException
import stipend.client.details.ErrorInfo
import stipend.client.details.RetryInfo
import stipend.client.details.Status
import kotlin.time.Duration.Companion.seconds

private val detailsKey = Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER)
private val reasonKey = Metadata.Key.of("stipend-reason", Metadata.ASCII_STRING_MARSHALLER)
private val retryAfterKey = Metadata.Key.of("retry-after", Metadata.ASCII_STRING_MARSHALLER)

/** Reads the status's details, and the plain trailers where those are missing. */
internal fun StatusException.typed(): StipendException {
    val trailers = trailers ?: Metadata()
    val info = trailers.detail("ErrorInfo", ErrorInfo.parser())
    val reason = info?.reason ?: trailers[reasonKey].orEmpty()
    val message = status.description ?: status.code.name
    if (reason.isEmpty() && isTransportFault()) {
        return ConnectionLost("The connection was lost: ${status.cause?.causes()?.last()?.message ?: message}", cause = this)
    }
    val wait = trailers.detail("RetryInfo", RetryInfo.parser())?.retryDelay?.toKotlin() ?: trailers[retryAfterKey]?.toLongOrNull()?.seconds
    return Refusal(reason, status.code, message, info?.metadataMap.orEmpty(), wait, this)
}

internal fun Throwable.causes(): Sequence<Throwable> = generateSequence(this) { it.cause }

private fun StatusException.isTransportFault(): Boolean = when (status.code) {
    Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED, Code.CANCELLED -> true

    // Only its text tells a proxy's reset of the stream from a fault of the service.
    Code.INTERNAL -> status.description.orEmpty().contains("Rst Stream")

    else -> false
}

private fun <T> Metadata.detail(name: String, parser: Parser<T>): T? = try {
    val details = get(detailsKey)?.let { Status.parseFrom(it).detailsList }
    details?.find { it.typeUrl.endsWith("/google.rpc.$name") }?.let { parser.parseFrom(it.value) }
} catch (_: InvalidProtocolBufferException) {
    null
}
