import kotlinx.coroutines.flow.toList
import kotlinx.coroutines.runBlocking
import stipend.client.ConnectionLost
import stipend.client.Stipend
import java.net.InetAddress
import java.nio.file.Files
import java.security.KeyStore
import javax.net.ssl.KeyManagerFactory
import javax.net.ssl.SSLContext
import kotlin.concurrent.thread
import kotlin.test.Test
import kotlin.test.assertContains
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertFalse

class SetUpTest {
    @Test
    fun `a token from a file works, and a broken one is not quoted`() = staged {
        assertEquals("You said: hi", connect { "$token\r\n" }.ask(question("hi")).toList().text())
        val broken = assertFailsWith<IllegalArgumentException> { connect { "$token\nx" }.offered() }
        assertFalse(token in broken.message.orEmpty())
    }

    @Test
    fun `an untrusted certificate is named, and not tried again`() = runBlocking {
        selfSigned().serverSocketFactory.createServerSocket(0, 1, InetAddress.getByName("127.0.0.1")).use { server ->
            thread(isDaemon = true) { runCatching { server.accept().use { it.getInputStream().read() } } }
            var attempts = 0
            Stipend("127.0.0.1:${server.localPort}", token = { "token-${++attempts}" }).use { client ->
                assertContains(assertFailsWith<ConnectionLost> { client.offered() }.message.orEmpty(), "certification path")
            }
            assertEquals(1, attempts)
        }
    }

    private fun selfSigned(): SSLContext {
        val folder = Files.createTempDirectory("stipend-tls").toFile()
        val keytool = listOf("${System.getProperty("java.home")}/bin/keytool", "-genkeypair", "-keyalg", "EC", "-dname", "CN=test")
        assertEquals(0, ProcessBuilder(keytool + listOf("-keystore", "keys", "-storepass", "password")).directory(folder).start().waitFor())
        val keys = KeyStore.getInstance("PKCS12")
        folder.resolve("keys").inputStream().use { keys.load(it, "password".toCharArray()) }
        folder.deleteRecursively()
        val managers = KeyManagerFactory.getInstance("PKIX").apply { init(keys, "password".toCharArray()) }
        return SSLContext.getInstance("TLS").apply { init(managers.keyManagers, null, null) }
    }
}
