package stipend.client

import io.grpc.ManagedChannel
import io.grpc.MethodDescriptor
import io.grpc.okhttp.OkHttpChannelBuilder
import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.catch
import kotlinx.coroutines.flow.emitAll
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.retryWhen
import stipend.v1.AgreeResponse
import stipend.v1.AskRequest
import stipend.v1.AskResponse
import stipend.v1.AssistantGrpcKt
import stipend.v1.ConversationsGrpcKt
import stipend.v1.CreateConversationRequest
import stipend.v1.EmbedRequest
import stipend.v1.EmbedResponse
import stipend.v1.Event
import stipend.v1.ListOfferedResponse
import stipend.v1.Message
import stipend.v1.Offer
import stipend.v1.TranscribeRequest
import stipend.v1.TranscribeResponse
import stipend.v1.WatchEventsRequest
import stipend.v1.agreeRequest
import stipend.v1.askRequest
import stipend.v1.copy
import stipend.v1.createConversationRequest
import stipend.v1.listOfferedRequest
import java.io.Closeable
import kotlin.time.Duration
import kotlin.time.Duration.Companion.minutes
import kotlin.time.Duration.Companion.seconds

/**
 * One person's client of the service. It is safe to share between coroutines. Calls fail with a
 * [StipendException], and cancelling a coroutine cancels its call.
 */
public class Stipend private constructor(
    private val transport: Transport,
    private val token: suspend (refresh: Boolean) -> String,
    private val wait: Duration,
    private val silence: Duration,
    private val retries: Int,
) : Closeable {
    /**
     * @param target the gRPC port's `host:port`.
     * @param token gives the person's token before each attempt. `refresh` says that the service refused the last one.
     * @param wait how long a question waits for a budget that others hold, unless it says so itself.
     * @param silence after how long without a reply a connection counts as lost.
     * @param retries how often a call is repeated where that is safe.
     * @param plaintext turns TLS off.
     */
    public constructor(
        target: String,
        token: suspend (refresh: Boolean) -> String,
        wait: Duration = 30.seconds,
        silence: Duration = 60.seconds,
        retries: Int = 5,
        plaintext: Boolean = false,
    ) : this(Transport(dial(target, plaintext), ownsChannel = true), token, wait, silence, retries)

    /** Uses the app's own [channel], which [close] leaves open. */
    public constructor(
        channel: ManagedChannel,
        token: suspend (refresh: Boolean) -> String,
        wait: Duration = 30.seconds,
        silence: Duration = 60.seconds,
        retries: Int = 5,
    ) : this(Transport(channel, ownsChannel = false), token, wait, silence, retries)

    /** The person's assistants, budget and use. */
    public suspend fun offered(): ListOfferedResponse = call(AssistantGrpcKt.listOfferedMethod, listOfferedRequest {})

    /** Records that the person agrees to the host of an [offer] that they were shown. */
    public suspend fun agree(offer: Offer): AgreeResponse = call(
        AssistantGrpcKt.agreeMethod,
        agreeRequest {
            assistant = offer.id
            host = offer.host
        },
    )

    /** Turns texts into vectors. */
    public suspend fun embed(request: EmbedRequest, timeout: Duration = 30.minutes): EmbedResponse =
        call(AssistantGrpcKt.embedMethod, request, timeout)

    /** Turns a recording into text. No heartbeat comes before it, so the [timeout] is long. */
    public suspend fun transcribe(request: TranscribeRequest, timeout: Duration = 30.minutes): TranscribeResponse =
        call(AssistantGrpcKt.transcribeMethod, request, timeout)

    /**
     * Makes any unary call, such as `AssistantGrpcKt.listModesMethod`, with the token, typed errors and
     * retries. Each attempt has [timeout] beyond the request's `wait`.
     */
    public suspend fun <Q, R> call(method: MethodDescriptor<Q, R>, request: Q, timeout: Duration = silence): R {
        val prepared = prepare(request, wait)
        val attempts = Attempts(token, retries)
        while (true) {
            try {
                return transport.unary(method, prepared.request, attempts.headers(), timeout + prepared.wait)
            } catch (e: StipendException) {
                if (!attempts.awaitRetry(e)) throw e
            }
        }
    }

    /**
     * Asks once for each collection, and gives the events up to `finished`, without heartbeats.
     * `started` comes again if the question is retried after it, as for a busy provider.
     */
    public fun ask(request: AskRequest): Flow<AskResponse> = flow {
        val prepared = prepare(request, wait)
        val attempts = Attempts(token, retries)
        var questionId: String? = null
        var hasOutput = false
        var finished = false
        val attempt = flow {
            questionId = null
            transport.stream(AssistantGrpcKt.askMethod, prepared.request, attempts.headers(), silence, prepared.wait).collect { event ->
                if (event.hasHeartbeat()) return@collect
                if (event.hasStarted()) questionId = event.started.questionId else hasOutput = true
                if (event.hasFinished()) finished = true
                emit(event)
            }
            if (!finished) throw transport.lost("The answer ended before it was whole.")
        }
        val retried = attempt.retryWhen { error, _ ->
            if (error is ConnectionLost && questionId != null) throw ConnectionLost(error.message, questionId, error.cause)
            !hasOutput && attempts.awaitRetry(error)
        }
        // An answer that is whole stays so, though its connection breaks before the trailers.
        emitAll(retried.catch { if (!finished || it !is ConnectionLost) throw it })
    }

    /**
     * Starts a conversation that the app holds, or goes on from an earlier [history].
     *
     * @param template what every question has beside its messages, such as the assistant and the system prompt.
     * @param maxRounds the most questions that one send may take.
     */
    public fun chat(
        template: AskRequest = askRequest {},
        tools: List<AppTool> = emptyList(),
        maxRounds: Int = 8,
        history: List<Message> = template.messagesList,
    ): Chat = Chat(this, template, tools.toList(), maxRounds, history.toList())

    /** Starts a conversation that the service stores. */
    public suspend fun createConversation(request: CreateConversationRequest = createConversationRequest {}): StoredConversation =
        conversation(call(ConversationsGrpcKt.createConversationMethod, request).conversation.id)

    /** A stored conversation by its id. This makes no call. */
    public fun conversation(id: String): StoredConversation = StoredConversation(this, id)

    /** Watches, and after each break watches again from the last event that it gave. */
    internal fun watch(request: WatchEventsRequest): Flow<Event> = flow {
        val attempts = Attempts(token, retries)
        var last = request.after
        val attempt = flow {
            val rest = request.copy { after = last }
            transport.stream(ConversationsGrpcKt.watchEventsMethod, rest, attempts.headers(), silence, Duration.ZERO).collect { item ->
                attempts.reset()
                if (item.hasEvent()) {
                    last = item.event.number
                    emit(item.event)
                }
            }
            if (!request.whileThinking) throw transport.lost("The events ended.")
        }
        emitAll(attempt.retryWhen { error, _ -> attempts.awaitRetry(error) })
    }

    /** Closes the connection, unless it is the app's own. Later calls throw an [IllegalStateException]. */
    override fun close(): Unit = transport.close()
}

private fun dial(target: String, plaintext: Boolean): ManagedChannel =
    OkHttpChannelBuilder.forTarget(target).apply { if (plaintext) usePlaintext() }.build()
