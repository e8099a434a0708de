package stipend.client

import io.grpc.CallOptions
import io.grpc.ManagedChannel
import io.grpc.Metadata
import io.grpc.MethodDescriptor
import io.grpc.StatusException
import io.grpc.kotlin.ClientCalls
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.buffer
import kotlinx.coroutines.flow.catch
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.map
import kotlinx.coroutines.flow.produceIn
import kotlinx.coroutines.withTimeoutOrNull
import java.util.concurrent.TimeUnit
import kotlin.time.Duration

private const val MAX_INBOUND_BYTES = 32 shl 20

/** Single attempts on a channel, bounded in time and with typed errors. */
internal class Transport(private val channel: ManagedChannel, private val ownsChannel: Boolean) {
    private val options = CallOptions.DEFAULT.withMaxInboundMessageSize(MAX_INBOUND_BYTES)

    @Volatile private var closed = false

    suspend fun <Q, R> unary(method: MethodDescriptor<Q, R>, request: Q, headers: Metadata, timeout: Duration): R = try {
        checkOpen()
        val bounded = options.withDeadlineAfter(timeout.inWholeMilliseconds, TimeUnit.MILLISECONDS)
        ClientCalls.unaryRpc(channel, method, request, bounded, headers)
    } catch (e: StatusException) {
        throw failure(e)
    }

    /** Fails after [silence] without a reply, or [wait] more for the first. The clock stands while the collector works. */
    fun <Q, R> stream(method: MethodDescriptor<Q, R>, request: Q, headers: Metadata, silence: Duration, wait: Duration): Flow<R> = flow {
        checkOpen()
        coroutineScope {
            // An error travels as a value, so that it cannot overtake the replies before it.
            val replies = ClientCalls.serverStreamingRpc(channel, method, request, options, headers)
                .map { Result.success(it) }
                .catch { emit(Result.failure(it)) }
                .buffer(Channel.RENDEZVOUS)
                .produceIn(this)
            var patience = silence + wait
            while (true) {
                val next = withTimeoutOrNull(patience) { replies.receiveCatching() } ?: throw lost("Nothing came for $patience.")
                val reply = next.getOrNull() ?: break
                emit(reply.getOrElse { throw failure(it) })
                patience = silence
            }
        }
    }

    /** Gives up the connection, so that the next call dials a new one. Other calls on it go on. */
    fun lost(message: String): ConnectionLost = ConnectionLost(message).also { channel.enterIdle() }

    fun close() {
        closed = true
        if (ownsChannel) channel.shutdownNow()
    }

    private fun failure(error: Throwable): Throwable {
        checkOpen()
        val typed = (error as? StatusException)?.typed() ?: error
        // This also ends the channel's own backoff, during which a retry would fail without dialling.
        if (typed is ConnectionLost) channel.enterIdle()
        return typed
    }

    private fun checkOpen() = check(!closed && !channel.isShutdown) { "The client is closed." }
}
