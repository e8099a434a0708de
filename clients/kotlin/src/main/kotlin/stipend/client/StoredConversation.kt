package stipend.client

import kotlinx.coroutines.flow.Flow
import kotlinx.coroutines.flow.emitAll
import kotlinx.coroutines.flow.flow
import kotlinx.coroutines.flow.transformWhile
import stipend.v1.Conversation
import stipend.v1.ConversationsGrpcKt
import stipend.v1.Decision
import stipend.v1.Event
import stipend.v1.Permission
import stipend.v1.SendTurnRequest
import stipend.v1.copy
import stipend.v1.getConversationRequest
import stipend.v1.replyRequest
import stipend.v1.sendTurnRequest
import stipend.v1.stopTurnRequest
import stipend.v1.watchEventsRequest

/** A conversation that the service keeps. Its turns run on when a collection is cancelled: [stop] ends one. */
public class StoredConversation internal constructor(private val client: Stipend, public val id: String) {
    /** Its title, its state and the permission that it waits for. */
    public suspend fun get(): Conversation =
        client.call(ConversationsGrpcKt.getConversationMethod, getConversationRequest { conversationId = id }).conversation

    /** Sends a text, as the other [send] does a request. */
    public fun send(text: String): Flow<Event> = send(sendTurnRequest { message = userMessage(text) })

    /**
     * Starts a turn for each collection, and gives its events until it ends or waits for a permission.
     * A failed turn ends with the event `turn_failed`: see [toRefusal].
     */
    public fun send(request: SendTurnRequest): Flow<Event> = flow {
        val turn = client.call(ConversationsGrpcKt.sendTurnMethod, request.copy { conversationId = id })
        val ofTurn = events(turn.after).transformWhile { event ->
            // A repeated request replays its turn, whose permissions may have been answered since.
            val waits = event.hasPermissionAsked() && (turn.hasStarted() || get().permission.id == event.permissionAsked.id)
            emit(event)
            !(waits || event.hasTurnCompleted() || event.hasTurnFailed() || event.hasTurnStopped())
        }
        emitAll(ofTurn)
    }

    /**
     * The events [after] a number, with no gap and no repeat across lost connections and expired tokens.
     * They end once all are given and no turn is thinking, or with [follow] never.
     */
    public fun events(after: Long = 0, follow: Boolean = false): Flow<Event> = client.watch(
        watchEventsRequest {
            conversationId = id
            this.after = after
            whileThinking = !follow
        },
    )

    /** Answers the [permission] that a turn waits for. The rest of the turn is in [events]. */
    public suspend fun reply(permission: Permission, decision: Decision) {
        val request = replyRequest {
            conversationId = id
            permissionId = permission.id
            this.decision = decision
        }
        client.call(ConversationsGrpcKt.replyMethod, request)
    }

    /** Stops the running turn, or only the one with this [turnId]. Its text so far is kept. */
    public suspend fun stop(turnId: String = ""): Conversation {
        val request = stopTurnRequest {
            conversationId = id
            this.turnId = turnId
        }
        return client.call(ConversationsGrpcKt.stopTurnMethod, request).conversation
    }
}
